//! The losses over the epochs, as SVG.

use maud::{Markup, html};
use warpline_chess::Tuned;
use warpline_fit::{Optimizer, Progress};

/// The plot's edges in a picture of 520 by 280.
const LEFT: f64 = 80.0;
const RIGHT: f64 = 500.0;
const TOP: f64 = 12.0;
const BOTTOM: f64 = 240.0;
const MAX_POINTS: usize = 1000;
/// With more points than this, a curve has no dots.
const MAX_DOTS: usize = 50;

pub fn draw(history: &[Progress], tuned: &Tuned) -> Markup {
    let Some(first) = history.first() else { return html! { p { "No epoch ran." } } };
    let is_resumed = first.epochs > 1;
    let points = |before: Option<f64>, loss: fn(&Progress) -> Option<f64>| {
        let start = before.filter(|_| !is_resumed).map(|loss| (0.0, loss));
        let epochs = history.iter().filter_map(|epoch| Some((epoch.epochs as f64, loss(epoch)?)));
        Vec::from_iter(start.into_iter().chain(epochs).filter(|(_, loss)| loss.is_finite()))
    };
    let training = points(Some(tuned.before.training), |epoch| Some(epoch.loss));
    let held = points(tuned.before.holdout, |epoch| epoch.holdout_loss);
    let epochs = [if is_resumed { first.epochs - 1 } else { 0 }, tuned.epochs];
    let epochs = Axis::over(epochs.map(|epoch| epoch as f64), 1.0, [LEFT, RIGHT]);
    html! {
        div.figures {
            (chart("Training positions", &epochs, &training, tuned.after.training))
            @if let Some(result) = tuned.after.holdout {
                (chart("Held-out positions", &epochs, &held, result))
            }
        }
        p.note {
            "The dashed line is the loss of the weights that were kept."
            @if tuned.optimizer == Optimizer::Adam {
                " Adam's training loss is the mean of its batches before their steps."
            }
            @if is_resumed { " The curves begin at the checkpoint." }
        }
    }
}

fn chart(title: &str, x: &Axis, points: &[(f64, f64)], result: f64) -> Markup {
    let span = |[low, high]: [f64; 2], &(_, loss): &(f64, f64)| [low.min(loss), high.max(loss)];
    let y = Axis::over(points.iter().fold([result; 2], span), 1e-8, [BOTTOM, TOP]);
    let stride = points.len().div_ceil(MAX_POINTS).max(1);
    let shown = points.iter().step_by(stride).chain(points.last().filter(|_| stride > 1));
    let line = Vec::from_iter(shown.map(|&(at, loss)| format!("{},{}", x.at(at), y.at(loss))));
    html! {
        figure.chart {
            figcaption { (title) }
            svg viewBox="0 0 520 280" role="img" aria-label={ (title) ": loss by epoch" } {
                @for (at, label) in y.ticks() {
                    line.rule x1=(LEFT) x2=(RIGHT) y1=(at) y2=(at) {}
                    text x=(LEFT - 8.0) y=(at + 4.0) text-anchor="end" { (label) }
                }
                @for (at, label) in x.ticks() {
                    text x=(at) y=(BOTTOM + 18.0) text-anchor="middle" { (label) }
                }
                text x=((LEFT + RIGHT) / 2.0) y=(BOTTOM + 36.0) text-anchor="middle" { "epoch" }
                line.kept x1=(LEFT) x2=(RIGHT) y1=(y.at(result)) y2=(y.at(result)) {}
                polyline points=(line.join(" ")) {}
                @for &(epoch, loss) in points.iter().filter(|_| points.len() <= MAX_DOTS) {
                    circle cx=(x.at(epoch)) cy=(y.at(loss)) r="3" {
                        title { (format!("epoch {epoch}: {loss:.8}")) }
                    }
                }
            }
        }
    }
}

/// A few round steps, laid between two edges of the picture.
struct Axis {
    low: f64,
    step: f64,
    steps: u32,
    edges: [f64; 2],
}

impl Axis {
    fn over([low, high]: [f64; 2], least_step: f64, edges: [f64; 2]) -> Self {
        let wanted = ((high - low) / 6.0).max(least_step);
        let power = 10_f64.powf(wanted.log10().floor());
        let round = [1.0, 2.0, 5.0].into_iter().find(|digit| digit * power >= wanted);
        let step = round.unwrap_or(10.0) * power;
        let low = (low / step).floor() * step;
        Self { low, step, steps: (((high - low) / step).ceil() as u32).clamp(1, 8), edges }
    }

    /// To a tenth of a pixel.
    fn at(&self, value: f64) -> f64 {
        let share = (value - self.low) / (self.step * f64::from(self.steps));
        (10.0 * (self.edges[0] + share * (self.edges[1] - self.edges[0]))).round() / 10.0
    }

    fn ticks(&self) -> impl Iterator<Item = (f64, String)> {
        // A step is 1, 2 or 5 times a power of ten, give or take its last bit.
        let decimals = -(self.step * 1.5).log10().floor().min(0.0) as usize;
        let values = (0..=self.steps).map(|index| self.low + self.step * f64::from(index));
        values.map(move |value| (self.at(value), format!("{value:.decimals$}")))
    }
}
