"""A request that carries files has its JSON in a form field, which FastAPI does not validate."""

from typing import TypeVar

from fastapi import HTTPException
from pydantic import BaseModel, ValidationError

from p2p.errors import first_problem

Model = TypeVar("Model", bound=BaseModel)


def parse_request(model: type[Model], text: str) -> Model:
    try:
        return model.model_validate_json(text)
    except ValidationError as error:
        raise HTTPException(422, f"request: {first_problem(error)}") from error
