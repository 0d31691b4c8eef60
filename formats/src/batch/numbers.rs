//! Numbers with a decimal point or a decimal comma, whichever their file uses.

use eridis_tasks::batch::Batch;

use crate::error::quoted;

#[derive(Clone, Copy, PartialEq)]
pub enum Mark {
    Point,
    Comma,
    /// No number shows which, so `1,234` could be either.
    Unknown,
}

impl Mark {
    /// The first number that shows it settles it.
    pub fn of<'a>(cells: impl IntoIterator<Item = &'a str>) -> Self {
        let shown = |cell: &str| {
            let at = cell.rfind(['.', ',']).filter(|_| looks_numeric(cell))?;
            let (whole, rest) = cell.split_at(at);
            let (own, other) = match rest.starts_with('.') {
                true => (Self::Point, Self::Comma),
                false => (Self::Comma, Self::Point),
            };
            let may_group = rest.len() == 4 && (1..=3).contains(&whole.len()) && whole != "0";
            match whole.contains(&rest[..1]) {
                true => Some(other),
                false => (!may_group).then_some(own),
            }
        };
        cells.into_iter().find_map(shown).unwrap_or(Self::Unknown)
    }

    /// A number that is not negative.
    pub fn number(self, cell: &str) -> Result<f64, String> {
        let (decimal, grouping) = if self == Self::Comma { (',', '.') } else { ('.', ',') };
        if self == Self::Unknown && cell.contains(',') && looks_numeric(cell) {
            let cause = "is unclear, because a comma may mark thousands or decimals";
            return Err(format!("{} {cause}; use a decimal point", quoted(cell)));
        }
        let whole = cell.split(decimal).next().unwrap_or_default();
        let groups_well = whole.split(grouping).skip(1).all(|group| group.len() == 3)
            && !cell[whole.len()..].contains(grouping);
        let plain = cell.replace([grouping, '\u{a0}', '\u{202f}'], "").replace(decimal, ".");
        let number = plain.parse().ok().filter(|it| (0.0..=Batch::LONGEST_TIME).contains(it));
        number.filter(|_| groups_well).ok_or_else(|| {
            format!("{} is not a number from 0 to 1e15, written like the others", quoted(cell))
        })
    }
}

pub fn looks_numeric(cell: &str) -> bool {
    cell.trim_start_matches(['-', '+', '.']).starts_with(|first: char| first.is_ascii_digit())
        && cell.chars().all(|it| it.is_ascii_digit() || "+-.,eE\u{a0}\u{202f}".contains(it))
}
