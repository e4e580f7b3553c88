"""Writing tables into the page, and figures beside it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from matplotlib import rcParams, style
from matplotlib.figure import Figure
from PIL import Image

style.use("tableau-colorblind10")
rcParams.update(
    {"font.size": 9, "axes.spines.top": False, "axes.spines.right": False, "legend.frameon": False}
)


@dataclass
class Report:
    folder: Path

    def table(self, name: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
        """Replace what stands between the page's two `<!-- name -->` comments."""
        lines = [header, ["---"] * len(header), *rows]
        table = "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)
        page, marker = self.folder / "evidence.md", f"<!-- {name} -->"
        before, _, after = page.read_text("utf-8").split(marker)
        page.write_text(f"{before}{marker}\n\n{table}\n\n{marker}{after}", "utf-8")

    def figure(self, name: str, figure: Figure) -> None:
        path = self.folder / "figures" / f"{name}.png"
        path.parent.mkdir(exist_ok=True)
        figure.savefig(path, dpi=110)
        Image.open(path).convert("RGB").quantize(128).save(path, optimize=True)
