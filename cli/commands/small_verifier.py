from importlib.resources import files

from evalledger.cli.terminal.output import out


def small_verifier() -> None:
    """Print one Python file that checks a bundle without evalledger."""
    source = files("evalledger.projections.audit").joinpath("small_verifier.py")
    out(source.read_text("ascii").removesuffix("\n"))
