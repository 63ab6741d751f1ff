"""Which groups and columns inform a fit, as counts that outlive the rows."""

from dataclasses import dataclass
from typing import Self

from ordstat.fixed_effects.panel import Panel
from ordstat.fixed_effects.within import WithinColumns


@dataclass(frozen=True)
class Structure:
    """What a summary says of the panel.

    Attributes
    ----------
    group_column : str or None
        The name of the groups' column.
    n_groups, n_informative_groups : int
        All the groups, and those in which the outcome changes.
    n_informative_rows, shortest, longest : int
        The observations in the informative groups: in all, and the fewest and most in one.
    kept : list of int
        The columns that have a slope.
    n_varying : list of int
        For each of all the columns, the number of informative groups in which it changes.
    """

    group_column: str | None
    n_groups: int
    n_informative_groups: int
    n_informative_rows: int
    shortest: int
    longest: int
    kept: list[int]
    n_varying: list[int]

    @classmethod
    def of(cls, group_column: str | None, panel: Panel, columns: WithinColumns) -> Self:
        """Count the groups and rows.

        Parameters
        ----------
        group_column : str or None
            The name of the groups' column.
        panel : Panel
            The informative groups.
        columns : WithinColumns
            The variation within them.

        Returns
        -------
        Structure
            It holds no label.
        """
        return cls(
            group_column=group_column,
            n_groups=int(panel.codes.max()) + 1,
            n_informative_groups=len(panel.sizes),
            n_informative_rows=len(panel.order),
            shortest=int(panel.sizes[-1]),
            longest=int(panel.sizes[0]),
            kept=columns.kept,
            n_varying=columns.n_varying.tolist(),
        )

    @property
    def omitted(self) -> dict[int, str]:
        """The reason why each of the other columns has no slope."""
        kept = set(self.kept)
        return {
            j: f"{'collinear' if count else 'constant'} within groups"
            for j, count in enumerate(self.n_varying)
            if j not in kept
        }
