"""The table of who reads whom, as a condition that every query for a model carries."""

from functools import lru_cache
from typing import Any

import sqlalchemy as sa

from engine.domain.audience import Audience, Circle


@lru_cache(maxsize=1024)
def readable_by(viewer: Audience, column: sa.ColumnElement[Any]) -> sa.ColumnElement[bool]:
    key = sa.type_coerce(column, sa.Text)
    circles = sorted(map(str, viewer.circles_read))
    granted = [str(Audience(Circle.REPOSITORY, repo)) for repo in sorted(viewer.granted)]
    return sa.or_(
        key.in_([str(viewer), *circles, *granted]),
        *(key.startswith(f"{circle}:", autoescape=True) for circle in circles),
    )
