"""The memory that dictionaries, test sets and lists of words take on the client."""

import math
from dataclasses import dataclass, field

from bigalign.engine.running import memory
from bigalign.lists.typed_tables import Reserve
from bigalign.messages.errors import Error, byte_size

# Bytes for an entry, beside the copies of its text.
PAIR_BYTES = 48  # In Arrow, with hash tables and the row numbers found.
WORD_BYTES = 200  # Also as Python objects, like the next.
TEST_ITEM_BYTES = 600
_TEXT_COPIES = 6


@dataclass
class Lists:
    """`make_plan` counts them. One that can't fit in `budget` is refused before it is parsed."""

    budget: int
    _sizes: list[int] = field(default_factory=list)

    @property
    def bytes(self) -> int:
        return sum(self._sizes)

    def reserve(self, entry_bytes: int, remedy: str = "use a part of it") -> Reserve:
        """Return a function by which one list's reader claims memory, and is refused past the
        budget.
        """
        slot = len(self._sizes)
        self._sizes.append(0)

        def reserve(name: str, entries: int, size: int) -> None:
            held = self._sizes[slot] = max(
                self._sizes[slot], entries * entry_bytes + size * _TEXT_COPIES
            )
            # Without any list, too small a budget is for the plan to explain.
            least = memory.least_memory(memory.Needs())
            if least <= self.budget < memory.least_memory(memory.Needs(self.bytes)):
                enough = math.ceil((self.budget + 1.1 * self.bytes) / 10**8) * 100
                raise Error(
                    f"{name} has about {entries:,} entries, which take {byte_size(held)} of "
                    f"memory, and --memory is {byte_size(self.budget)}. Pass --memory {enough}MB, "
                    f"or {remedy}."
                )

        return reserve
