"""The commands. Each imports what it needs when it runs, so that help comes at once."""

from cyclopts import App, Parameter

from .. import __version__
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
predict, embed = answering_soon()(predict), answering_soon()(embed)
for place, command in enumerate(
    (demo, inspect, train, evaluate, predict, embed, show, export, reproduce)
):
    app.command(command, sort_key=place)  # type: ignore[call-overload]
app.command(import_checkpoint, name="import", sort_key=place + 1)
