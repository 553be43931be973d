"""The order of the pages in the sidebar."""

from collections.abc import Collection

# A page of docs/ that is not named here is listed under "More".
SECTIONS = {
    "Start": ["readme", "install", "gallery", "from-hmmlearn"],
    "Using models": [
        "models",
        "observations",
        "emissions",
        "fitting",
        "decoding",
        "online",
        "serving",
        "plots",
        "saving",
    ],
    "Going further": [
        "sparse-and-long",
        "large-data",
        "transitions",
        "covariates",
        "constraints",
        "variants",
        "bayesian",
        "c",
    ],
    "Related models": ["kalman", "crf", "gradients", "profiles"],
    "Background": ["numerics", "performance", "architecture"],
}


def contents(places: Collection[str]) -> str:
    """Tables of contents for the first page, which name each page but the copies of files."""
    names = [place.removesuffix(".md") for place in places if place.endswith(".md")]
    named = {"index"}.union(*SECTIONS.values())
    sections = {title: [n for n in listed if n in names] for title, listed in SECTIONS.items()}
    sections["More"] = [n for n in names if n not in named and not n.startswith("source/")]
    sections["Reference"] = [place for place in places if place.startswith("reference/")]
    return "".join(
        "\n".join(["\n```{toctree}", ":hidden:", f":caption: {title}", "", *listed, "```\n"])
        for title, listed in sections.items()
        if listed
    ).replace("\nreadme\n", "\nOverview <readme>\n")
