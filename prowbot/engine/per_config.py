"""A cache for what is worked out from a config. Unlike `lru_cache`, it keeps no config alive after a reload."""

from collections.abc import Callable, Hashable
from functools import wraps
from typing import Concatenate, ParamSpec, TypeVar
from weakref import WeakKeyDictionary

from cachetools import LRUCache

from prowbot.config import Config

T = TypeVar("T")
P = ParamSpec("P")

MAX_ENTRIES = 4096


def per_config(work_out: Callable[Concatenate[Config, P], T]) -> Callable[Concatenate[Config, P], T]:
    """For use on the event loop. The result must not refer to the config."""
    caches: WeakKeyDictionary[Config, LRUCache[Hashable, T]] = WeakKeyDictionary()

    @wraps(work_out)
    def remembered(config: Config, /, *args: P.args, **kwargs: P.kwargs) -> T:
        if config not in caches:
            caches[config] = LRUCache(MAX_ENTRIES)
        cache, key = caches[config], (args, *kwargs.items())
        if key not in cache:
            cache[key] = work_out(config, *args, **kwargs)
        return cache[key]

    return remembered
