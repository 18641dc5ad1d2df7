"""The commands. Each imports what it needs when it runs, so that help comes at once."""

from collections.abc import Callable

from cyclopts import App, Parameter

from .. import __version__
from .catalogue import catalogue, match
from .devices import with_device
from .doctor import doctor
from .prediction import embed, export, predict, show
from .process import answering_soon
from .reproduce import reproduce
from .training import demo, evaluate, import_checkpoint, inspect, train

app = App(
    name="sgg",
    help="Classify and segment 3D point clouds in any pose.",
    version=__version__,
    default_parameter=Parameter(negative=()),
)
_COMMANDS: list[Callable[..., None]] = [
    with_device(demo),
    inspect,
    with_device(train),
    with_device(evaluate),
    with_device(answering_soon()(predict)),
    with_device(answering_soon()(embed)),
    with_device(catalogue),
    with_device(match),
    show,
    export,
    with_device(reproduce),
    doctor,
]
for place, command in enumerate(_COMMANDS):
    app.command(command, sort_key=place)
app.command(import_checkpoint, name="import", sort_key=place + 1)
