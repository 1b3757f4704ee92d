//! Figures beside their targets, as Markdown.

pub struct Table {
    title: String,
    rows: Vec<Vec<String>>,
    all_met: bool,
}

impl Table {
    pub fn new(title: &str, headings: &[&str]) -> Self {
        Self {
            title: title.into(),
            rows: vec![headings.iter().map(ToString::to_string).collect()],
            all_met: true,
        }
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = String>) {
        self.rows.push(Vec::from_iter(cells));
    }

    /// The cell for a target.
    pub fn at_most(&mut self, target: f64, figure: f64) -> String {
        self.all_met &= figure <= target;
        format!("{target}{}", if figure <= target { "" } else { ", MISSED" })
    }

    /// Returns whether every target was met.
    pub fn print(&self) -> bool {
        let width = |column: usize| self.rows.iter().map(|row| row[column].chars().count()).max().unwrap();
        let widths: Vec<_> = (0..self.rows[0].len()).map(width).collect();
        let rule = widths.iter().map(|width| "-".repeat(*width)).collect();
        println!("\n{}\n", self.title);
        for row in [&self.rows[0], &rule].into_iter().chain(&self.rows[1..]) {
            let cells: Vec<_> = row
                .iter()
                .zip(&widths)
                .map(|(cell, &width)| format!("{cell:width$}"))
                .collect();
            println!("| {} |", cells.join(" | "));
        }
        self.all_met
    }
}
