"""Check that an evidence archive is intact, and replay its experiments."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from visado.errors import VisadoError, some


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "archive", nargs="?", type=Path, default=Path("reports/evidence.zip"), help="default: %(default)s"
    )
    parser.add_argument("--model", type=Path, metavar="FILE", help="confirm that this file is the one judged")
    parser.add_argument("--report", type=Path, metavar="FILE", help="confirm that this is its report.html")


def run(options: Namespace) -> int:
    from visado.session.verification import verify_archive

    try:
        checked = verify_archive(options.archive, options.model, options.report)
    except VisadoError as error:
        print(error, f"{options.archive} could not be verified.", sep="\n")
        return 1
    evidence, replay = checked.evidence, checked.replay
    _say("Intact", checked.not_intact, "yes. The checksums hold, and the verdict follows from the bounds.")
    _say(
        "Reproduced",
        checked.not_reproduced,
        f"yes, for the {replay.reproduced} entries whose method is today's.",
    )
    if replay.as_recorded:
        print(f"  Taken as recorded, since their tests are not visado's: {some(replay.as_recorded)}.")
    if checked.faults:
        print(f"{options.archive} could not be verified.")
        return 1
    print("Reassessed:" if replay.reassessed else "Reassessed: nothing. Today's release judges it alike.")
    for line in replay.reassessed:
        print(f"  {line}")
    for path, what in ((options.model, "file that was judged"), (options.report, "archive's report")):
        if path:
            print(f"{path} is the {what}.")
    print(f"{options.archive} is consistent. Its verdict is {evidence.verdict}.")
    if evidence.verdict == "PASS" != replay.verdict_today:
        print(f"THAT PASS NO LONGER HOLDS: today's release gives {replay.verdict_today or 'no verdict'}.")
    return 0


def _say(question: str, faults: list[str], otherwise: str) -> None:
    print(f"{question}: {'NO.' if faults else otherwise}", *faults, sep="\n  ")
