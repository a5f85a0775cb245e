//! The shapes of task graphs.

#[derive(Clone, Copy)]
pub enum Graph {
    /// Tasks without data.
    Independent,
    /// Updates of one datum.
    Chain,
    /// Two rows of this width, in a ring. Each is updated from three neighbours in the other.
    Stencil(usize),
    /// A tiled Cholesky factorisation, with this many tiles a side.
    Cholesky(usize),
}

/// One task, as the data that it uses. It updates the first and reads the others.
#[derive(Clone, Copy)]
pub enum Step {
    Zero,
    One(usize),
    Two(usize, usize),
    Three(usize, usize, usize),
    Four(usize, usize, usize, usize),
}

impl Step {
    pub fn updated(self) -> Option<usize> {
        match self {
            Self::Zero => None,
            Self::One(x) | Self::Two(x, ..) | Self::Three(x, ..) | Self::Four(x, ..) => Some(x),
        }
    }
}

impl Graph {
    pub fn data(self) -> usize {
        match self {
            Self::Independent => 0,
            Self::Chain => 1,
            Self::Stencil(width) => 2 * width,
            Self::Cholesky(tiles) => tiles * (tiles + 1) / 2,
        }
    }

    /// The tasks that a case repeats.
    pub fn round(self) -> Vec<Step> {
        match self {
            Self::Independent => vec![Step::Zero],
            Self::Chain => vec![Step::One(0)],
            Self::Stencil(width) => {
                let step =
                    |[x, left, middle, right]: [usize; 4]| Step::Four(x, left, middle, right);
                stencil(width).into_iter().map(step).collect()
            }
            Self::Cholesky(tiles) => cholesky(tiles),
        }
    }
}

/// For each datum in turn: itself, and its left, middle and right neighbours in the other row.
pub fn stencil(width: usize) -> Vec<[usize; 4]> {
    let step = |x: usize| {
        let neighbour = |shift| (1 - x / width) * width + (x + shift) % width;
        [x, neighbour(width - 1), neighbour(0), neighbour(1)]
    };
    (0..2 * width).map(step).collect()
}

/// Right-looking, as in other runtimes' examples: potrf, trsm, syrk and gemm.
fn cholesky(tiles: usize) -> Vec<Step> {
    let tile = |row: usize, col: usize| row * (row + 1) / 2 + col;
    let mut steps = Vec::new();
    for k in 0..tiles {
        steps.push(Step::One(tile(k, k)));
        steps.extend((k + 1..tiles).map(|i| Step::Two(tile(i, k), tile(k, k))));
        for i in k + 1..tiles {
            steps.push(Step::Two(tile(i, i), tile(i, k)));
            steps.extend((k + 1..i).map(|j| Step::Three(tile(i, j), tile(i, k), tile(j, k))));
        }
    }
    steps
}
