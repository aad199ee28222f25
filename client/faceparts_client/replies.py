"""What the service returns. Fields that a newer service adds are passed over."""

from typing import Literal

from pydantic import BaseModel, Field

ComponentName = Literal[
    "left_eyebrow",
    "right_eyebrow",
    "left_eye",
    "right_eye",
    "between_eyes",
    "nose",
    "left_nostril",
    "right_nostril",
    "left_cheek",
    "right_cheek",
    "mouth",
    "lip",
    "left_mouth_corner",
    "right_mouth_corner",
]
View = Literal["up-frontal", "up-profile", "down-frontal", "down-profile"]


class Point(BaseModel):
    """Pixels from the top left of the image as a viewer shows it."""

    x: float
    y: float


class Box(Point):
    """A rectangle inside the image, by its top left corner."""

    width: float
    height: float


class Pose(BaseModel):
    """Degrees."""

    yaw: float = Field(description="Positive turns the nose to the image's left.")
    pitch: float = Field(description="Positive lifts the nose.")
    roll: float = Field(description="Positive is clockwise in the image.")


class Component(BaseModel):
    name: ComponentName = Field(description="Left and right are the subject's.")
    score: float = Field(description="The probability that it is in plain view.")
    center: Point = Field(description="Where it most likely is, even if hidden or out of frame.")
    box: Box


class Face(BaseModel):
    box: Box
    score: float = Field(description="The probability that this is a face.")


class PosedFace(Face):
    pose: Pose
    view: View


class FaceWithComponents(PosedFace):
    geometry_score: float = Field(description="The geometry SVM's own verdict, calibrated.")
    components: list[Component]

    def component(self, name: ComponentName) -> Component:
        return {component.name: component for component in self.components}[name]


class TrackedFace(PosedFace):
    id: int = Field(description="The same for one face throughout a video.")


class Frame(BaseModel):
    frame: int = Field(description="Counted from 0.")
    time: float = Field(description="Seconds from the start.")
    faces: list[TrackedFace]


class ImageSize(BaseModel):
    width: int
    height: int


class ModelId(BaseModel):
    name: str
    version: str = Field(description="Changes whenever the model's answers could.")


class Reply[AnyFace: Face](BaseModel):
    image: ImageSize
    model: ModelId
    min_face: float = Field(description="The value that was used.")
    faces: list[AnyFace] = Field(description="Best first, or in the order of the given boxes.")


class DetectReply(Reply[Face]):
    pass


class PoseReply(Reply[PosedFace]):
    pass


class ComponentsReply(Reply[FaceWithComponents]):
    pass


class ModelInfo(ModelId):
    description: str
    smallest_face: float = Field(description="The least `min_face` that it can use.")


class ModelsReply(BaseModel):
    models: list[ModelInfo]
