"""The ways in which GitHub refuses a request."""

from collections.abc import Collection
from typing import TypeVar

T = TypeVar("T")

MAX_BODY = 65_536


class ApiError(Exception):
    def __init__(self, status: int, message: str, errors: list[dict[str, str]] | None = None) -> None:
        super().__init__(f"{status} {message} {errors or ''}".strip())
        self.status = status
        self.message = message
        self.errors = errors


def not_found(message: str = "Not Found") -> ApiError:
    return ApiError(404, message)


def invalid(resource: str, field: str, message: str) -> ApiError:
    detail = {"resource": resource, "field": field, "code": "custom", "message": message}
    return ApiError(422, "Validation Failed", [detail])


def found(value: T | None, message: str = "Not Found") -> T:
    if value is None:
        raise not_found(message)
    return value


def check_exists(exists: bool) -> None:
    if not exists:
        raise not_found()


def check_choice(resource: str, field: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise invalid(resource, field, f"{field} is not included in the list")


def check_length(resource: str, field: str, text: str, limit: int = MAX_BODY) -> None:
    if len(text) > limit:
        raise invalid(resource, field, f"{field} is too long (maximum is {limit} characters)")


def check_required(resource: str, field: str, text: str, limit: int = MAX_BODY) -> None:
    if not text.strip():
        raise invalid(resource, field, f"{field} cannot be blank")
    check_length(resource, field, text, limit)
