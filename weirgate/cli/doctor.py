"""`weirgate doctor`."""

from weirgate.cli.options import Json
from weirgate.cli.output import print_json, print_table

_USES = {"lab": "the demo and the lab", "bench": "the benchmarks", "train": "training"}


def doctor(as_json: Json = False) -> None:
    """Say what this machine lacks, and how to get it."""
    import os

    from weirgate.topologies.requirements import requirements

    missing = [each for each in requirements() if not each.present]
    if as_json:
        listed = [{"name": each.name, "needed_for": each.needed_for, "fix": each.fix} for each in missing]
        print_json({"ok": not missing, "missing": listed, "root": os.geteuid() == 0})
        return
    print_table(
        ("missing", "needed for", "fix"),
        ((each.name, _USES[each.needed_for], each.fix) for each in missing),
        "Nothing is missing.",
    )
    if any(".[" in each.fix for each in missing):
        print("Run the pip commands in Weirgate's source folder.")
    if os.geteuid() != 0:
        print("The demo, the lab and the benchmarks need root: run them with sudo. The controller does not.")
