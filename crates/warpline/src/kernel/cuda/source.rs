//! Filling the holes that the macro has left in the C++ of a kernel and its functions.

use std::any::{Any, TypeId, type_name};
use std::collections::HashMap;
use std::fmt::Write;

use crate::Refusal;
use crate::kernel::operators::Probe;
use crate::kernel::portable::Portable;

/// Declarations, each after those that it uses.
#[derive(Default)]
pub struct Source {
    pub(super) text: String,
    /// The message of each fault, by its code less one.
    pub(super) faults: Vec<&'static str>,
    /// Whether any can happen within the safe bounds.
    pub(super) can_fail: bool,
    pub(super) has_loops: bool,
    /// Whether it has a `while` or a `loop`.
    pub(super) may_spin: bool,
    pub(super) refusal: Option<Refusal>,
    /// Of structs and functions. A function has `None` while it is being described.
    names: HashMap<TypeId, Option<String>>,
    /// By their words.
    tables: HashMap<Vec<u64>, String>,
    declared: usize,
}

/// What `#[function]` implements for a struct of the function's name.
///
/// # Safety
///
/// Only that macro may implement it.
#[diagnostic::on_unimplemented(
    message = "a kernel cannot call this function: mark it `#[warpline::function]`",
    label = "a GPU has no code for it"
)]
pub unsafe trait Function {
    const NAME: &'static str;

    /// That of the function itself.
    fn id() -> TypeId;

    fn describe(source: &mut Source) -> String;
}

/// Takes the place of that struct if there is none.
pub struct Unmarked {}

pub struct Field {
    offset: usize,
    size: usize,
    declaration: String,
}

impl Source {
    fn fresh(&mut self, stem: &str) -> String {
        self.declared += 1;
        format!("d{}_{stem}", self.declared)
    }

    pub fn type_name<T: Portable>(&mut self) -> String {
        T::declare(self)
    }

    pub fn type_of<T: Portable>(&mut self, _: Probe<T>) -> String {
        T::declare(self)
    }

    /// C++ gives every type at least one byte.
    pub(in crate::kernel) fn require_size<T>(&mut self) {
        if size_of::<T>() == 0 {
            self.refusal.get_or_insert(Refusal::NoSize { name: type_name::<T>() });
        }
    }

    pub fn field<T: Portable>(&mut self, name: &str, offset: usize) -> Field {
        self.require_size::<T>();
        Field { offset, size: size_of::<T>(), declaration: format!("{} {name};", T::declare(self)) }
    }

    /// Declares a struct with the layout that rustc has chosen.
    pub fn structure<T: Portable>(&mut self, name: &str, mut fields: Vec<Field>) -> String {
        if let Some(Some(known)) = self.names.get(&TypeId::of::<T>()) {
            return known.clone();
        }
        let (name, mut members, mut end) = (self.fresh(name), Vec::new(), 0);
        fields.sort_by_key(|field| field.offset);
        fields.push(Field { offset: size_of::<T>(), size: 0, declaration: String::new() });
        for Field { offset, size, declaration } in fields {
            members.extend((offset > end).then(|| format!("u8 padding{end}[{}];", offset - end)));
            members.push(declaration);
            end = offset + size;
        }
        let _ = writeln!(self.text, "struct {name} {{ {}}};", members.join(" "));
        self.names.insert(TypeId::of::<T>(), Some(name.clone()));
        name
    }

    /// An expression with exactly this value.
    pub fn constant<T: Portable>(&mut self, value: &T) -> String {
        let mut words = vec![0u64; size_of::<T>().div_ceil(size_of::<u64>())];
        value.store(bytemuck::cast_slice_mut(&mut words));
        let (name, any) = (T::declare(self), value as &dyn Any);
        let is_scalar = name.starts_with(['b', 'f', 'i', 'u']);
        match (any.downcast_ref::<f32>(), any.downcast_ref::<f64>(), &words[..]) {
            (Some(value), ..) if value.is_normal() => format!("({value:?}f)"),
            (_, Some(value), _) if value.is_normal() => format!("({value:?})"),
            (Some(_), _, [bits]) => format!("op::from_bits<f32>({bits:#x}u)"),
            (_, Some(_), [bits]) => format!("op::from_bits<f64>({bits:#x}ull)"),
            (.., [bits]) if is_scalar => format!("(({name}){bits}ull)"),
            (.., []) => format!("{name}{{}}"),
            _ => format!("(*(const {name}*){})", self.table(words)),
        }
    }

    fn table(&mut self, words: Vec<u64>) -> String {
        if let Some(known) = self.tables.get(&words) {
            return known.clone();
        }
        let (name, list) = (self.fresh("table"), words.iter().map(|word| format!("{word:#x}")));
        let list = Vec::from_iter(list).join(", ");
        let _ = writeln!(self.text, "__device__ const u64 {name}[] = {{{list}}};");
        self.tables.insert(words, name.clone());
        name
    }

    /// The code of a way to fail.
    pub fn fault(&mut self, message: &'static str, can_happen: bool) -> String {
        self.can_fail |= can_happen;
        self.faults.push(message);
        self.faults.len().to_string()
    }

    /// The name of a function that a body calls as `callee`.
    pub fn function<F: Function>(&mut self, callee: &dyn Any) -> String {
        let refusal = match self.names.get(&F::id()) {
            _ if callee.type_id() != F::id() => Refusal::Shadowed { function: F::NAME },
            Some(Some(name)) => return name.clone(),
            Some(None) => Refusal::Recursion { function: F::NAME },
            None => {
                self.names.insert(F::id(), None);
                let name = F::describe(self);
                self.names.insert(F::id(), Some(name.clone()));
                return name;
            }
        };
        self.refusal.get_or_insert(refusal);
        String::new()
    }

    /// Adds a function, in whose `template` `$name$` stands for its name, and `$n$` for a hole.
    pub fn define(
        &mut self,
        name: &str,
        template: &str,
        holes: &[String],
        (has_loops, may_spin): (bool, bool),
    ) -> String {
        let name = self.fresh(name);
        for (index, piece) in template.split('$').enumerate() {
            self.text += match index % 2 {
                0 => piece,
                _ => piece.parse().map_or(&name, |hole: usize| &holes[hole]),
            };
        }
        self.has_loops |= has_loops;
        self.may_spin |= may_spin;
        name
    }
}
