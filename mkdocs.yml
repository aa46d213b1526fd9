# `make docs` builds the manual into site/. docs/index.md is the list of contents.
site_name: evalledger
theme: {name: readthedocs, highlightjs: false, navigation_depth: 2}
use_directory_urls: false
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
