//! The QR factorisation of a tall matrix by a tree of smaller ones, after Demmel, Grigori, Hoemmen
//! and Langou.
//!
//! A leaf factors a block of rows. Any other node factors the triangles of its children, one below
//! the other. The tree is submitted depth first, so a leaf is read once and is gone when its
//! triangle has been taken, unless `Q` is wanted. Right-hand sides are further columns.

use std::ops::Range;

use warpline::{Data, Place};

use super::blocking::{Blocking, Keep, divide};
use super::panel::Reflectors;
use crate::norms::norm2;
use crate::stack::copy::{self, Part, Survey, Window};
use crate::{Error, Result, Scalar, Stack, memory};

pub(crate) struct Tree<'a, T: 'static> {
    /// `A`, and perhaps `B`.
    sources: Vec<Stack<'a, T>>,
    pub blocking: Blocking,
    keep: Keep,
    /// The columns of each panel.
    spans: Vec<Range<usize>>,
    leaves: usize,
    /// The bytes that each application of reflectors gets.
    workspace: usize,
    /// Of all copies, which find what is not finite.
    surveys: Vec<Data<'static, Survey>>,
    /// The norm of each column of `Qᴴ B`, below the rows of `R`.
    pub residuals: Data<'static, f64>,
}

pub(crate) struct Node<T: 'static> {
    panels: Vec<Stack<'static, T>>,
    reflectors: Vec<Reflectors<T>>,
    /// The rows of `A` that it stands for.
    rows: Range<usize>,
    children: Vec<Node<T>>,
}

impl<'a, T: Scalar> Tree<'a, T> {
    /// Submits the factorisation of one matrix that is not empty, and returns its root too.
    #[inline(never)]
    pub fn new(a: &Stack<'a, T>, b: Option<&Stack<'a, T>>, keep: Keep) -> Result<(Self, Node<T>)> {
        memory::check_scratch()?;
        let (rt, (m, n), k) = (a.runtime(), a.shape(), b.map_or(0, |b| b.shape().1));
        let blocking @ Blocking { tiling, factored, .. } = Blocking::new(a, k, keep);
        let is_on_host = tiling.place == Place::Cpu || tiling.room(rt) < a.bytes() as f64;
        if keep != Keep::Nothing && is_on_host {
            memory::check_fits(a.bytes() as u128)?;
        }
        let mut tree = Self {
            sources: [a].into_iter().chain(b).cloned().collect(),
            blocking,
            keep,
            spans: blocking.split(0..factored).chain(blocking.split(factored..n + k)).collect(),
            leaves: 0,
            workspace: 0,
            surveys: Vec::new(),
            residuals: rt.zeros(k)?,
        };
        if tiling.place != Place::Cpu && (keep != Keep::Nothing || tree.spans.len() > 1) {
            tree.workspace = blocking
                .workspace::<T>(rt, (m, if keep == Keep::Complete { m.max(n) } else { n + k }))?;
        }
        let root = tree.node(0..m)?;
        if factored > n && k > 0 {
            let rows = n.min(m)..factored.min(root.panels[0].shape().0);
            tree.add_residuals(
                Window { rows, cols: n..factored, part: Part::Upper(0), ..root.panels[0].window() },
                0,
            )?;
        }
        Ok((tree, root))
    }

    fn node(&mut self, rows: Range<usize>) -> Result<Node<T>> {
        let Blocking { tiling, height: most, factored, .. } = self.blocking;
        let (place, leaves) = (tiling.place_in_turn(self.leaves), rows.len().div_ceil(most));
        let (mut windows, mut children) = (vec![Vec::new(); self.spans.len()], Vec::new());
        let mut height = rows.len();
        if leaves == 1 {
            self.leaves += 1;
            windows = self
                .spans
                .iter()
                .map(|span| self.source(rows.clone(), span))
                .collect::<Result<_>>()?;
        } else {
            let fan_in = most / factored;
            let count = leaves.div_ceil(fan_in.pow((leaves - 1).ilog(fan_in)));
            height = count * factored;
            for (index, rows) in divide(rows.clone(), count).enumerate() {
                let child = self.node(rows)?;
                for (windows, triangle) in windows.iter_mut().zip(self.triangle(&child, factored)) {
                    let (home, shape) = (triangle.of.home, (factored, triangle.cols.len()));
                    let copy = self.copy(shape, home, &[triangle], Part::ZEROS)?;
                    windows.push(Window { corner: (index * factored, 0), ..copy.window() });
                }
                children.extend((self.keep != Keep::Nothing).then_some(child));
            }
        }
        let mut node = Node { panels: Vec::new(), reflectors: Vec::new(), rows, children };
        for (span, windows) in self.spans.clone().into_iter().zip(windows) {
            let panel = self.copy((height, span.len()), place, &windows, Part::ZEROS)?;
            node.reflectors
                .iter()
                .try_for_each(|earlier| earlier.apply(true, &panel, self.workspace))?;
            if span.start < factored.min(height) {
                node.reflectors.push(Reflectors::new(&panel, span.start)?);
            } else if span.start >= factored {
                let below = Window { rows: factored.min(height)..height, ..panel.window() };
                self.add_residuals(below, span.start - factored)?;
            }
            node.panels.push(panel);
        }
        Ok(node)
    }

    /// A block of `A` and `B` side by side.
    fn source(&self, rows: Range<usize>, span: &Range<usize>) -> Result<Vec<Window<'a, T>>> {
        let (mut windows, mut left) = (Vec::new(), 0);
        for source in &self.sources {
            let (start, end) = (span.start.max(left), span.end.min(left + source.shape().1));
            if start < end {
                let block = source.block(rows.clone(), start - left..end - left)?;
                windows.push(Window { corner: (0, start - span.start), ..block.window() });
            }
            left += source.shape().1;
        }
        Ok(windows)
    }

    /// The first rows of each panel, without the reflectors.
    fn triangle(&self, node: &Node<T>, rows: usize) -> Vec<Window<'static, T>> {
        let upper = |(panel, span): (&Stack<'static, T>, &Range<usize>)| Window {
            rows: 0..rows,
            part: Part::Upper(span.start as isize),
            ..panel.window()
        };
        node.panels.iter().zip(&self.spans).map(upper).collect()
    }

    fn copy(
        &mut self,
        shape: (usize, usize),
        place: Place,
        windows: &[Window<'_, T>],
        background: Part,
    ) -> Result<Stack<'static, T>> {
        let copy = Stack::temporary(self.residuals.runtime(), shape, place)?;
        self.surveys.push(copy.assemble(place, windows, background)?);
        Ok(copy)
    }

    fn add_residuals(&mut self, below: Window<'_, T>, first: usize) -> Result<()> {
        if below.rows.is_empty() {
            return Ok(());
        }
        let (shape, place) = ((below.rows.len(), below.cols.len()), below.of.home);
        let below = self.copy(shape, place, &[below], Part::ZEROS)?;
        let task = below.runtime().task((below.region.read(), self.residuals.update()));
        let task = task.name("residual").cpu(move |(below, norms)| {
            let pairs = norms[first..].iter_mut().zip(below.columns());
            pairs.for_each(|(norm, column)| *norm = norm.hypot(norm2(column)));
        });
        Ok(task.submit()?)
    }

    /// Submits a copy of `R`, or of the first rows of `Qᴴ B`, which starts at the column `left`.
    pub fn store(&mut self, root: &Node<T>, left: usize, to: &Stack<'_, T>) -> Result<()> {
        let ((rows, cols), (m, n)) = (to.shape(), self.sources[0].shape());
        let windows = self.triangle(root, m.min(n)).into_iter().zip(&self.spans);
        for (window, span) in windows {
            let (start, end) = (span.start.max(left), span.end.min(left + cols));
            if start < end {
                let (cols, part) =
                    (start - span.start..end - span.start, Part::Upper(start as isize));
                let (to, place) = (to.block(0..rows, start - left..end - left)?, window.of.home);
                self.surveys.push(to.assemble(
                    place,
                    &[Window { cols, part, ..window }],
                    Part::ZEROS,
                )?);
            }
        }
        Ok(())
    }

    /// Submits `to = Q C`, where the identity continues a square `c` to as many columns as `to` has.
    pub fn multiply(
        &mut self,
        root: &Node<T>,
        c: Option<&Stack<'_, T>>,
        to: &Stack<'_, T>,
    ) -> Result<()> {
        let given = c.map_or(0, |c| c.shape().1);
        let groups = [0..given, given..to.shape().1].into_iter();
        let groups = groups.flat_map(|all| self.blocking.split(all)).map(|cols| {
            (cols.clone(), c.filter(|_| cols.start < given).map(|c| Window { cols, ..c.window() }))
        });
        self.descend(root, &Vec::from_iter(groups), c.is_none(), to)
    }

    /// `groups` are columns of the node's `C`. For those of the identity, it is triangular.
    fn descend(
        &mut self,
        node: &Node<T>,
        groups: &[(Range<usize>, Option<Window<'_, T>>)],
        is_triangular: bool,
        to: &Stack<'_, T>,
    ) -> Result<()> {
        let (height, place, mut products) =
            (node.panels[0].shape().0, node.panels[0].home, Vec::new());
        for (cols, c) in groups {
            let identity = if c.is_none() { Part::Ones(cols.start as isize) } else { Part::ZEROS };
            let product = self.copy((height, cols.len()), place, c.as_slice(), identity)?;
            let reflectors = node.reflectors.iter().rev();
            let mut reflectors = reflectors.filter(|each| !is_triangular || each.top < cols.end);
            reflectors.try_for_each(|each| each.apply(false, &product, self.workspace))?;
            if node.children.is_empty() {
                let to = to.block(node.rows.clone(), cols.clone())?;
                self.surveys.push(to.assemble(place, &[product.window()], Part::ZEROS)?);
            } else {
                products.push((cols.clone(), product));
            }
        }
        for (index, child) in node.children.iter().enumerate() {
            let rows = index * self.blocking.factored..(index + 1) * self.blocking.factored;
            let own = products.iter().map(|(cols, product)| {
                (cols.clone(), Some(Window { rows: rows.clone(), ..product.window() }))
            });
            self.descend(child, &Vec::from_iter(own), is_triangular, to)?;
        }
        Ok(())
    }

    /// Waits for the copies so far, and fails if any met a value that is not finite.
    pub fn check(&mut self) -> Result<()> {
        if copy::largest(self.residuals.runtime(), &std::mem::take(&mut self.surveys))?
            < f64::INFINITY
        {
            return Ok(());
        }
        self.sources.iter().rev().try_for_each(Stack::check_finite).and(Err(Error::Overflow))
    }
}
