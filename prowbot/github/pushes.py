"""Reads, from a push's webhook, where it moved its branch from and to."""

from pydantic import BaseModel, ValidationError


class Move(BaseModel):
    ref: str
    before: str
    after: str

    @property
    def branch(self) -> str:
        return self.ref.removeprefix("refs/heads/")


def read_move(body: bytes) -> Move | None:
    try:
        return Move.model_validate_json(body)
    except ValidationError:
        return None
