"""`skysift models`."""

from json import dumps

from skysift.cli.terminal import print_table
from skysift.models.listing import describe_model, list_models


def models(model: str | None = None, /, *, json: bool = False) -> None:
    """List the models that can be loaded, or describe one.

    Parameters
    ----------
    model
        A name, hub id, checkpoint file or folder.
    json
        Print JSON.
    """
    content = list_models() if model is None else describe_model(model)
    if json:
        print(dumps(content, indent=2))
    elif isinstance(content, dict):
        rows = [
            (key, ", ".join(value) if isinstance(value, list | dict) else value)
            for key, value in content.items()
        ]
        print_table(None, rows)
    else:
        print_table(
            ("Model", "Finds", "Download", "Licence"),
            [
                (
                    row["name"],
                    row["summary"],
                    "on disk" if row["on_disk"] else f"{row['download_mb']} MB",
                    row["licence"],
                )
                for row in content
            ],
        )
