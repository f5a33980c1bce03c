//! Expands the table in `forms.txt`.

use std::collections::{BTreeMap, BTreeSet};

/// One line of the table with every choice made.
pub struct Form(pub String);

impl Form {
    fn parts(&self) -> (&str, &str) {
        self.0.split_once(": ").expect("a form has types and code")
    }

    pub fn code(&self) -> &str {
        self.parts().1
    }

    pub fn result(&self) -> &str {
        self.parts().0.split(' ').next().unwrap()
    }

    pub fn inputs(&self) -> Vec<&str> {
        self.parts().0.split(' ').skip(1).collect()
    }
}

/// The size of a type in memory.
pub fn bytes_of(of: &str) -> usize {
    match of {
        "pred" => 1,
        _ if of.ends_with("16") => 2,
        _ if of.ends_with("64") => 8,
        _ => 4,
    }
}

pub fn all() -> Vec<Form> {
    let (mut sets, mut forms) = (BTreeMap::new(), Vec::new());
    for line in include_str!("forms.txt").lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        match line.split_once(" = ") {
            Some((name, choices)) => _ = sets.insert(name, choices),
            None => expand(line, &sets, &mut forms),
        }
    }
    let mut seen = BTreeSet::new();
    forms.into_iter().filter(|form| seen.insert(form.clone())).map(Form).collect()
}

fn expand(line: &str, sets: &BTreeMap<&str, &str>, forms: &mut Vec<String>) {
    let Some(at) = line.find(['$', '(']) else { return forms.push(line.into()) };
    let (before, rest) = line.split_at(at);
    if let Some((choices, after)) = rest.strip_prefix('(').and_then(|rest| rest.split_once(')')) {
        choices.split('/').for_each(|choice| expand(&format!("{before}{choice}{after}"), sets, forms));
    } else {
        sets[&rest[1..2]]
            .split(' ')
            .for_each(|choice| expand(&line.replace(&rest[..2], choice), sets, forms));
    }
}
