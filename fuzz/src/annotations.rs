//! The values of annotations, alone and together.

use tidegate::fuzzing::table;

use crate::site;

/// Each line is `NAME VALUE`. Any other first word stands for some annotation too, so that no input is wasted.
pub fn check_annotations(input: &[u8]) {
    let Ok(text) = str::from_utf8(input) else { return };
    let declarations = table::rows().map(table::Row::declaration);
    let names: Vec<_> = declarations
        .filter(|each| each.annotation.is_some())
        .map(|each| each.key)
        .collect();
    let name_for = |word: &str| {
        let stand_in = names[word.bytes().map(usize::from).sum::<usize>() % names.len()];
        names.iter().copied().find(|name| *name == word).unwrap_or(stand_in)
    };
    let pairs = text.split('\n').filter_map(|line| line.split_once(' '));
    let annotations: Vec<_> = pairs.map(|(word, value)| (name_for(word), value)).collect();
    // Most values close or refuse the Ingress, which would hide what the others do.
    for (name, value) in &annotations {
        if let Some(table::Row::Honoured(entry)) = table::annotation(name) {
            drop(entry.parse(value));
        }
    }
    site::serve(&annotations);
}
