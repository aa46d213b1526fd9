from evalledger.cli.options import ItemOption, RepeatOption, View, with_flags
from evalledger.cli.terminal.transcript import print_episodes


@with_flags
def show(view: View, item: ItemOption, repeat: RepeatOption = None) -> None:
    """An episode's transcript and grades."""
    with view.open() as query:
        print_episodes(query, item, repeat)
