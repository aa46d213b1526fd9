"""Studies, batteries and rule sets, in YAML or JSON."""
