"""An interactive page of a cloud, in one file that needs no network."""

import html
from pathlib import Path
from typing import Any

import numpy as np

from ..io.files import write_atomically
from ..io.progress import printable
from .figures import View


def write_page(path: Path, view: View) -> None:
    import plotly.graph_objects as go

    view = view.for_drawing()
    size = float(np.clip(200 / np.sqrt(len(view.points)), 1.2, 4))

    def trace(points: Any, name: str, **marker: Any) -> Any:
        x, y, z = points.astype(np.float32).T
        # Plotly reads some HTML in names and titles, so they are escaped.
        name = html.escape(printable(name), quote=False)
        return go.Scatter3d(
            x=x,
            y=y,
            z=z,
            name=name,
            mode="markers",
            hoverinfo="name",
            marker={"size": size, **marker},
        )

    traces = [
        trace(view.points[view.labels == n], name, color=colour)
        for n, name, colour in view.legend()
    ]
    if view.labels is None and view.colours is not None:
        codes = (255 * view.colours.clip(0, 1)).round().astype(int) @ [1 << 16, 1 << 8, 1]
        traces = [trace(view.points, "", color=[f"#{code:06x}" for code in codes])]
    elif view.labels is None:
        traces = [trace(view.points, "", color=view.points[:, 2], colorscale="Viridis")]
    hidden = {"visible": False}
    figure = go.Figure(traces).update_layout(
        title=html.escape(printable(view.title), quote=False),
        showlegend=view.labels is not None,
        legend={"itemsizing": "constant"},
        scene={
            "aspectmode": "data",
            "xaxis": hidden,
            "yaxis": hidden,
            "zaxis": hidden,
            "camera": {"eye": {"x": 1.3, "y": -1.9, "z": 1.1}},
        },
        margin={"l": 0, "r": 0, "t": 50, "b": 0},
    )
    # Plotly's toolbar would otherwise offer to upload the cloud.
    config = {"displaylogo": False, "showSendToCloud": False}
    page = figure.to_html(config, include_plotlyjs=True, default_height="95vh")
    write_atomically(path, page.encode())
