"""What a check is: its keys, what it needs computed, its experiments and its description."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, cast

import numpy as np

from visado.errors import choose_from, unknown
from visado.evidence.runner import Runner
from visado.evidence.store import Store
from visado.exhibits import display
from visado.exhibits.parts import Exhibits, Figure
from visado.inference.passes import Source
from visado.plan.gate import Gate
from visado.plan.model_spec import ModelSpec
from visado.plan.rule_spec import Rule
from visado.plan.schema import Plan
from visado.stats.metric import Metric
from visado.tasks.question import Answers

CONTRACT = "contract_faults"  # The figure of every check that holds a model to its contract.
About = dict[str, Any]  # Fields of a `Figure`.


class Slice(NamedTuple):
    part: str | None = None  # A column's value, or a perturbation.
    class_name: str | None = None

    @property
    def name(self) -> str | None:
        return " / ".join(part for part in self if part is not None) or None


WHOLE = Slice()


class Reviewed(NamedTuple):
    """Answers that a person may look through: one model's, or an old and a new one's."""

    sources: tuple[Source, ...]
    answers: tuple[Answers[Any], ...]
    moved: np.ndarray | None = None  # Images that are beyond a limit, whatever was decided of them.


class Check(Gate):
    """A subclass adds its own keys as fields, and is registered through `pytest_visado_checks`."""

    question: ClassVar[str]  # If it takes a yes or a no, a pass must mean yes.
    experiments: ClassVar[str] = ""  # The module of its `@judges` tests. Default: its own.
    version: ClassVar[int] = 1  # Raised whenever a figure changes for the same store.
    cost: ClassVar[int] = 2  # Cheap checks run first, so that -x refuses early.
    can_release: ClassVar[bool] = True  # False where figures only describe the sample they were tuned on.
    needs_unseen_data: ClassVar[bool] = False  # An apparent figure cannot pass on its own.
    needs_outputs: ClassVar[bool] = True  # It reads the candidate's outputs on its dataset.
    always_max: ClassVar[dict[str, float]] = {}  # Limits that hold whatever the plan says.
    telling: ClassVar[int] = 0  # How much its failure tells diagnosis: 0 for nothing.

    # Its keys and figures.

    @classmethod
    def default_dataset(cls, plan: Plan) -> str:
        judged = [name for name, dataset in plan.datasets.items() if dataset.role != "training"]
        if len(choices := judged or list(plan.datasets)) != 1:
            raise ValueError(f"`dataset` is required; {choose_from(plan.datasets)}")
        return choices[0]

    def figures(self, plan: Plan) -> Collection[str]:
        """The names that `min` and `max` may use."""
        raise NotImplementedError

    def shown(self, store: Store) -> Collection[str]:
        """The figures that the report gives, with a limit or without."""
        return self.figures(store.plan)

    def headline(self, store: Store) -> str:
        """The figure whose experiment stands for the gate where it has no limit."""
        return next(iter(self.figures(store.plan)), "")

    def metric(self, figure: str, plan: Plan) -> Metric[Any] | None:
        """The task's metric behind a figure, if it has one."""
        return None

    def is_fraction(self, figure: str, plan: Plan) -> bool:
        """Whether the figure lies between -1 and 1, so that a limit typed as a percentage is refused."""
        return (metric := self.metric(figure, plan)) is not None and metric.bounds[1] <= 1

    def why_not(self, figure: str, plan: Plan) -> str:
        """The message for a limit on anything but `figures`."""
        return unknown("figure", figure, self.figures(plan))

    def slices(self, figure: str, store: Store) -> Sequence[Slice]:
        """One entry is judged for each."""
        return [WHOLE]

    def validate_in(self, plan: Plan) -> None:
        """Raise ValueError, naming the key and the fix, if the rest of the plan cannot serve this gate."""

    def takes_rule(self, plan: Plan) -> bool:
        """Whether its figures depend on `rule`. If not, that key is refused."""
        return False

    def refuse_unused_keys(self, plan: Plan) -> None:
        """Raise ValueError for a key that all gates or datasets have, and that this gate cannot honour."""
        if self.rule is not None and not self.takes_rule(plan):
            raise ValueError(f"a rule has no part in the figures of this {self.check} gate; remove `rule`")

    def chose(self, store: Store, rule: Rule) -> bool:
        """Whether the rule has values that this gate picks as the best on its dataset."""
        return False

    def meaning(self, plan: Plan) -> tuple[object, ...]:
        """What gives its figures' names their meaning. Only a gate with the same can vouch for it."""
        return (self.rule,)

    # What it needs computed.

    @property
    def needs_labels(self) -> bool:
        """Whether sub-folders of its dataset are read as labels."""
        return True

    def own_rule(self, plan: Plan) -> Rule | None:
        return None if self.rule is None else plan.rules[self.rule]

    def rules(self, plan: Plan) -> list[Rule]:
        """Every rule that it applies to its dataset."""
        return [] if self.rule is None else [plan.rules[self.rule]]

    def references(self) -> list[str]:
        """The references whose outputs it reads."""
        return []

    def columns(self) -> list[str]:
        """The label table's columns that it reads."""
        return []

    def fingerprinted(self) -> list[str]:
        """The datasets in which it looks for near copies."""
        return []

    def as_run(self, model: ModelSpec, source: Source) -> ModelSpec:
        """The source's model, with any more that it must give there. Other figures may not change."""
        return model

    def gather(self, runner: Runner) -> None:
        """Put into the store all that its experiments read. A replay has it from the archive instead."""
        if self.needs_outputs:
            self.load_outputs(runner)

    def sources(self, plan: Plan) -> list[Source]:
        """The outputs that it reads. Calibration comes first, so that its own pass can end early."""
        calibrated_on = [rule.calibrate.on for rule in self.rules(plan) if rule.calibrate]
        return [
            Source(name, model)
            for name in (*calibrated_on, self.dataset)
            for model in (None, *self.references())
        ]

    def load_outputs(self, runner: Runner, but: str | None = None) -> None:
        sources = dict.fromkeys(self.sources(runner.plan))
        for dataset in dict.fromkeys(source.dataset for source in sources if source.dataset != but):
            runner.load(*(source for source in sources if source.dataset == dataset))

    def images_needed(self, plan: Plan, dataset: str) -> int | None:
        """Under `sequential`: how many of any dataset's images must be read for it. None for all of them.

        With a number, and `needs_outputs`, its experiments are run at each look on nothing but its `sources`.
        """
        return None if dataset in (self.dataset, *self.fingerprinted()) or not self.dataset else 0

    # Its description.

    def heading(self, measured: Collection[str]) -> str:
        """Its `question`, less whatever these figures do not answer."""
        return self.question

    def about(self, store: Store, figure: str, part: Slice) -> About:
        """What is recorded beside a figure: its basis, any doubt, the cases behind it, where errors are."""
        return {}

    def stands_for_all(self, store: Store, figure: str, part: Slice) -> bool:
        """At an early look: whether the figure means on the images read what it would on all of them."""
        return True

    def best_case(self, store: Store, figure: str, part: Slice, unseen: np.ndarray) -> Figure | None:
        """The figure if every unseen image is right, where that bounds it. `-x` refuses on this."""
        return None

    def describe(self, store: Store, figures: list[Figure]) -> Exhibits:
        """Its tables and charts. `figures` are those that its experiments give."""
        return Exhibits(tables=[display.figures_table("Figures", figures)])

    def tells_of(self, figure: str, plan: Plan) -> bool:
        """Whether a failure of this figure may come from a bad export, which diagnosis then looks for."""
        return self.telling > 0 and self.metric(figure, plan) is not None

    def reviewed(self, store: Store) -> Iterable[Reviewed]:
        """For the private page of errors, and the thumbnails."""
        return ()

    def private_notes(self, store: Store) -> Iterable[str]:
        """For the terminal only, so they may name images."""
        return ()


def checks_of(plan: Plan) -> Mapping[str, Check]:
    return cast("Mapping[str, Check]", plan.gates)
