//! Conditional nodes. Each body becomes an executable graph of its own, which the host launches.

use super::{Graph, Graphs};
use crate::handles::{Handle, Object};
use crate::runtime::work::{Conditional, Work};
use crate::status::{Result, Status};

pub struct Condition {
    pub value: u32,
    /// What each launch sets it to first.
    pub initial: Option<u32>,
}

impl Object for Condition {
    const NOUN: &str = "conditional handle";
    const INVALID: Status = Status::InvalidValue;
}

impl Graphs {
    pub fn conditional(&mut self, condition: Handle, form: u32, count: u32) -> Result<Conditional> {
        self.conditions.get(condition)?;
        Conditional::new(condition, form, count, || {
            self.table.add(Graph { is_child: true, ..Graph::default() })
        })
    }

    /// Gives an executable graph's conditions, and those of its bodies, the values that a launch starts with.
    pub fn reset_conditions(&mut self, exec: Handle) -> Result {
        let conditionals = self.execs.get(exec)?.stages.iter().filter_map(|stage| match &stage.work {
            Work::Conditional(conditional) => Some((conditional.condition, stage.bodies.clone())),
            _ => None,
        });
        for (condition, bodies) in conditionals.collect::<Vec<_>>() {
            self.conditions.get(condition).map(|it| it.value = it.initial.unwrap_or(it.value))?;
            bodies.into_iter().try_for_each(|body| self.reset_conditions(body))?;
        }
        Ok(())
    }
}
