"""What the user says about a file, and the call that says the same to a loader."""

import dataclasses

from tfload.errors import LayoutError
from tfload.sources.compression import parse_compression
from tfload.sources.fixed_length.layout import parse_layout


@dataclasses.dataclass(frozen=True)
class InspectOptions:
    path: str
    layout: str | None = None
    header_bytes: int = 0
    footer_bytes: int = 0
    compression: str = "auto"
    wants_pictures: bool = False

    def __post_init__(self) -> None:
        parse_compression(self.compression)
        if self.layout is not None:
            parse_layout(self.layout)
        elif self.header_bytes or self.footer_bytes:
            raise LayoutError(
                "--header-bytes and --footer-bytes need --layout. "
                "Give one, or leave them out for a file that describes itself."
            )

    def call(self, loader: str, *arguments: str, **options: object) -> str:
        """`arguments` are source code. Options that are zero, False or None are left out."""
        if parse_compression(self.compression) != "AUTO":
            options["compression"] = self.compression
        keywords = [f"{name}={value!r}" for name, value in options.items() if value]
        return f"data = tfload.{loader}({', '.join([repr(self.path), *arguments, *keywords])})"
