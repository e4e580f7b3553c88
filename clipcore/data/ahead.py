"""Reading ahead, in a thread."""

from collections import deque
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from typing import Generic, Self, TypeVar

Item = TypeVar("Item")


class ReadAhead(Generic[Item]):
    """A generator's items, made up to `depth` early.

    Closing it closes the generator, and waits for that unless the input `may_stall`, as a pipe may.
    """

    def __init__(self, items: Generator[Item, None, None], depth: int, may_stall: bool) -> None:
        self.items, self.may_stall, self.thread = items, may_stall, ThreadPoolExecutor(1)
        self.queue = deque(self.thread.submit(next, items, None) for _ in range(depth))

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Item:
        self.queue.append(self.thread.submit(next, self.items, None))
        if (item := self.queue.popleft().result()) is None:
            raise StopIteration
        return item

    def close(self) -> None:
        if self.queue:
            while self.queue:
                self.queue.pop().cancel()
            self.thread.submit(self.items.close)
            self.thread.shutdown(wait=not self.may_stall)
