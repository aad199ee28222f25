"""What a caller may ask for, by HTTP and in-process alike."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, Self, TypedDict, get_args

from pydantic import BaseModel, BeforeValidator, Field, ValidationError

from faceparts.errors import BadQuery

Method = Literal["combined", "eigen", "svm"]
METHODS: tuple[Method, ...] = get_args(Method)
Orientation = Literal["upright", "any"]

FARTHEST = 1e6  # pixels, beyond the side of any image


def _four_numbers(box: Any) -> Any:
    numbers = box.split(",") if isinstance(box, str) else box
    if isinstance(numbers, Sequence) and len(numbers) != 4:
        raise ValueError("give four numbers, as x,y,width,height")
    return numbers


Position = Annotated[float, Field(ge=-FARTHEST, le=FARTHEST)]
Length = Annotated[float, Field(ge=1, le=FARTHEST)]
GivenBox = Annotated[
    tuple[Position, Position, Length, Length],
    BeforeValidator(_four_numbers, json_schema_input_type=str),
]


class Query(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    threshold: float = Field(
        default=0.5,
        ge=0,
        le=1,
        description="The lowest score to return. A score is the probability of a face.",
    )
    min_face: float | None = Field(
        default=None,
        gt=0,
        le=FARTHEST,
        description="How small a face to look for, as the square root of its box's area in pixels. "
        "By default 1/80 of the square root of the image's area. It is raised to the smallest "
        "that the model can find (10 for `default`), and the reply says which value was used.",
    )
    max_faces: int | None = Field(default=None, ge=1, description="Return only the best N faces.")
    model: str = Field(default="default", description="A name from `GET /models`.")
    method: Method = Field(
        default="combined",
        description="The cascade's judge: eigenfaces alone, an SVM alone, or the two combined.",
    )
    orientation: Orientation = Field(
        default="upright",
        description="`any` also finds faces in a photo stored sideways or upside down.",
    )

    @classmethod
    def parse(cls, options: Mapping[str, Any]) -> Self:
        try:
            return cls.model_validate(options)
        except ValidationError as error:
            raise BadQuery(" ".join(cls._explain(fault) for fault in error.errors()[:5])) from None

    @classmethod
    def _explain(cls, fault: Mapping[str, Any]) -> str:
        name = fault["loc"][0]
        if fault["type"] == "extra_forbidden":
            return f"{name!r} is no option here. Use {', '.join(cls.model_fields)}."
        return f"{name}: {fault['msg'].removeprefix('Value error, ')}."


class BoxQuery(Query, frozen=True):
    box: list[GivenBox] = Field(
        default=[],
        description="`x,y,width,height`, repeatable. Nothing is searched or filtered: the reply "
        "has one entry a box, in the order given, with a low score if it holds no face.",
    )


class TrackQuery(Query, frozen=True):
    pose_every: int = Field(default=5, ge=1, description="Frames between fresh pose estimates.")


class Options(TypedDict, total=False):
    """`Query`, as keyword arguments."""

    threshold: float
    min_face: float | None
    max_faces: int | None
    model: str
    method: Method
    orientation: Orientation


class BoxOptions(Options, total=False):
    box: Sequence[Sequence[float]]


class TrackOptions(Options, total=False):
    pose_every: int
