"""The keys of the config, with their types, bounds and defaults."""

from typing import Annotated, Any, Literal, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SerializerFunctionWrapHandler,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapSerializer,
    WrapValidator,
)

from multimix.base.classic import NAMED_CELLS
from multimix.base.criteria import CRITERIA

VERSION = 1
Item = TypeVar("Item")


def _null_as_none(value: Any) -> Any:
    """Snakemake passes everything nested in `--config` as text."""
    return None if value == "null" else value


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


def _boolean_as_word(value: Any) -> Any:
    """YAML reads a bare yes as true."""
    return str(value) if isinstance(value, bool) else value


def _distinct(items: list[Any]) -> list[Any]:
    if len(set(items)) < len(items):
        raise ValueError("has an item twice")
    return items


def _not_one(count: int) -> int:
    if count == 1:
        raise ValueError("should be 0, or at least 2")
    return count


def _one_of(description: str) -> WrapValidator:
    """One message for a union, instead of one for each of its members."""

    def validate(value: Any, handler: ValidatorFunctionWrapHandler) -> Any:
        try:
            return handler(value)
        except ValidationError:
            raise ValueError(f"is not one of: {description}") from None

    return WrapValidator(validate)


def _given_keys(part: BaseModel, handler: SerializerFunctionWrapHandler) -> dict[str, Any]:
    return {key: value for key, value in handler(part).items() if key in part.model_fields_set}


Nullable = Annotated[Item | None, BeforeValidator(_null_as_none)]
Distinct = Annotated[list[Item], AfterValidator(_distinct)]
WithoutDefaults = Annotated[Item, WrapSerializer(_given_keys)]
Count = Annotated[int, Field(ge=0), BeforeValidator(_not_boolean)]
Positive = Annotated[int, Field(ge=1), BeforeValidator(_not_boolean)]
Seed = Annotated[int, Field(ge=0, lt=2**32), BeforeValidator(_not_boolean)]
Level = Annotated[str, BeforeValidator(_boolean_as_word)]
Folder = Annotated[str, Field(pattern="^[^{}]+$")]
Code = Annotated[int | float | str, BeforeValidator(_not_boolean), _one_of("a number, or text")]
Method = Literal["information", "marginal", "univariate", "quantile", "kmeans"]
Partition = Literal[NAMED_CELLS] | list[Distinct[str]] | None  # type: ignore[valid-type]


class Part(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)


class SelectionSection(Part):
    n_components: Distinct[Annotated[Positive, Field(le=100)]] = Field(
        default=[1, 2, 3, 4, 5, 6], min_length=1
    )
    cells: Annotated[
        Literal["search"] | Partition | list[Partition],
        _one_of(f"search, {', '.join(NAMED_CELLS)}, a list of cells, or a list of such partitions"),
    ] = "search"
    criterion: Literal[CRITERIA] = "bic"  # type: ignore[valid-type]
    n_init: Positive = 40
    max_iter: Positive = 2000
    tol: Annotated[float, Field(ge=0), BeforeValidator(_not_boolean)] = 1e-8
    search_rows: int = Field(default=3000, ge=100)
    search_iter: Positive = 80
    jobs: Positive = 2


class InferenceSection(Part):
    enumerate: bool = False
    bootstrap: Annotated[Count, AfterValidator(_not_one)] = 0
    lrt: Count = 0
    stability: Count = 0
    imputations: Count = 0
    n_init: Positive = 10
    error_budget: Annotated[float, Field(ge=0), BeforeValidator(_not_boolean)] = 2e11
    jobs: Positive = 2


class AnalysisSection(Part):
    reference_cluster: Count = 0
    reference_levels: dict[str, Level] = {}
    cohort: Nullable[str] = None
    shifts: Distinct[Annotated[float, Field(ge=-5, le=5)]] = []
    shift_columns: Distinct[str] = []


class ClustersSection(Part):
    names: Annotated[
        list[Level] | dict[Count, Level], _one_of("a list of names, or a mapping from numbers")
    ] = []
    order: Distinct[Code] = []


class ShortFormSection(Part):
    enabled: bool = False
    n_columns: Nullable[Positive] = None
    agreement: float = Field(default=0.95, gt=0, le=1)


class MissingnessSection(Part):
    rates: Distinct[Annotated[float, Field(ge=0.001, le=0.95)]] = []
    replicates: Positive = 20
    depends_on: Nullable[str] = None
    not_at_random: bool = False
    max_rows: int = Field(default=5000, ge=50)


class ImputeSection(Part):
    method: Literal["auto", "average", "model"] = "auto"


class DiscretizeSection(Part):
    method: Method = "information"
    total_bins: Nullable[Positive] = None


class ValidationSection(Part):
    protocols: Distinct[Literal["simulated", "observed"]] = []
    folds: int = Field(default=20, ge=2)
    methods: Distinct[Method] = Field(
        default=["information", "marginal", "univariate", "quantile", "kmeans"], min_length=1
    )
    trees: Positive = 100
    max_rows: int = Field(default=2000, ge=50)
    alpha: float = Field(default=0.05, gt=0, lt=1)


class ReportSection(Part):
    formats: Distinct[Literal["svg", "pdf", "png"]] = Field(default=["svg"], min_length=1)
    describe: Nullable[Distinct[str]] = None


class Generating(Part):
    n_per_sex: int = Field(ge=10)
    seed: Seed


class Reading(Part):
    sep: str | None = None
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None
    header_row: Count | None = None
    sheet: str | None = None
    missing: list[Code] = []
    real: list[Code] = []


class Entry(Part):
    """One data set. Its sections hold only the keys that it overrides."""

    title: Nullable[str] = None
    folder: Nullable[Folder] = None
    overwrite: bool = False
    path: Nullable[str] = None
    generate: Nullable[Generating] = None
    read: WithoutDefaults[Reading] = Reading()
    id: Nullable[str] = None
    label: Nullable[str] = None
    keep: Distinct[str] = []
    drop: Distinct[str] = []
    categorical: Distinct[str] = []
    continuous: Distinct[str] = []
    ordinal: Distinct[str] = []
    order: dict[str, Distinct[str]] = {}
    transforms: dict[str, Literal["none", "sqrt", "log", "log1p"]] = {}
    families: dict[str, str] = {}
    weights: Nullable[str] = None
    weight_kind: Nullable[Literal["frequency", "sampling"]] = None
    strata: Nullable[str] = None
    psu: Nullable[str] = None
    adjust_for: Distinct[str] = []
    covariates: Distinct[str] = []
    predictors: Distinct[str] = []
    outcomes: Distinct[str] = []
    outcomes_by: Nullable[str] = None
    outcome_covariates: Distinct[str] = []
    time: Nullable[str] = None
    event: Nullable[str] = None
    event_value: Nullable[Level] = None
    treatment: Nullable[str] = None
    replicate_by: Nullable[str] = None
    replica: Nullable[Literal["children", "prostate"]] = None
    selection: WithoutDefaults[SelectionSection] = SelectionSection()
    inference: WithoutDefaults[InferenceSection] = InferenceSection()
    analysis: WithoutDefaults[AnalysisSection] = AnalysisSection()
    clusters: WithoutDefaults[ClustersSection] = ClustersSection()
    short_form: WithoutDefaults[ShortFormSection] = ShortFormSection()
    missingness: WithoutDefaults[MissingnessSection] = MissingnessSection()
    impute: WithoutDefaults[ImputeSection] = ImputeSection()
    discretize: WithoutDefaults[DiscretizeSection] = DiscretizeSection()
    validation: WithoutDefaults[ValidationSection] = ValidationSection()
    report: WithoutDefaults[ReportSection] = ReportSection()


class Config(Part):
    version: int = Field(default=VERSION, ge=VERSION, le=VERSION)
    seed: Seed = 0
    results: Folder = "results"
    reproduction: bool = False
    datasets: dict[
        Annotated[str, Field(pattern="^[A-Za-z0-9][A-Za-z0-9_-]*$")], Nullable[Entry]
    ] = Field(min_length=1)
    selection: SelectionSection = SelectionSection()
    inference: InferenceSection = InferenceSection()
    analysis: AnalysisSection = AnalysisSection()
    clusters: ClustersSection = ClustersSection()
    short_form: ShortFormSection = ShortFormSection()
    missingness: MissingnessSection = MissingnessSection()
    impute: ImputeSection = ImputeSection()
    discretize: DiscretizeSection = DiscretizeSection()
    validation: ValidationSection = ValidationSection()
    report: ReportSection = ReportSection()


SECTIONS: dict[str, type[Part]] = {
    "selection": SelectionSection,
    "inference": InferenceSection,
    "analysis": AnalysisSection,
    "clusters": ClustersSection,
    "short_form": ShortFormSection,
    "missingness": MissingnessSection,
    "impute": ImputeSection,
    "discretize": DiscretizeSection,
    "validation": ValidationSection,
    "report": ReportSection,
}
