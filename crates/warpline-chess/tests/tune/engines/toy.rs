//! An engine with every kind of operation, and the same evaluation as terms and as a model.

use warpline_chess::{Color, Position};
use warpline_eval::{Engine, Number, Pair, S, Score, View, weights};
use warpline_fit::{Mode, Model, Pairs, Parameters, Real, Scalars};

weights! {
    pub static WEIGHTS: Weights {
        material: [Score; 6] = [S(80, 110), S(320, 300), S(335, 320), S(460, 540), S(980, 1000), S(0, 0)];
        ranks: [[Score; 2]; 2] = [[S(0, 0), S(17, 41)], [S(-9, 3), S(12, -5)]];
        [king]
        danger: [i32; 6] = [3, 21, 17, 30, 55, -4];
        cost: i32 = 150;
        []
        scale: i32 = 100;
    }
}

/// What the evaluation needs of a position. Each pair of counts is the mover's and the other's.
pub struct Board {
    pub men: [[i32; 2]; 6],
    /// Those in the other side's half.
    pub advanced: [[i32; 2]; 6],
    pub is_white_to_move: bool,
}

impl Board {
    pub fn of(position: &Position) -> Self {
        let (mut men, mut advanced, mover) = ([[0; 2]; 6], [[0; 2]; 6], position.side_to_move());
        for (square, color, piece) in position.pieces() {
            let side = usize::from(color != mover);
            men[piece as usize][side] += 1;
            advanced[piece as usize][side] += i32::from(square.relative_to(color) as u8 >= 32);
        }
        Self { men, advanced, is_white_to_move: mover == Color::White }
    }

    fn lead(&self, piece: usize) -> i32 {
        self.men[piece][0] - self.men[piece][1]
    }

    /// Of pawns or knights, at home or advanced.
    fn rank_lead(&self, piece: usize, is_advanced: usize) -> i32 {
        let ahead = self.advanced[piece][0] - self.advanced[piece][1];
        [self.lead(piece) - ahead, ahead][is_advanced]
    }

    fn phase(&self) -> i32 {
        let share = |(men, share): (&[i32; 2], i32)| (men[0] + men[1]) * share;
        self.men.iter().zip([0, 1, 1, 2, 4]).map(share).sum::<i32>().min(24)
    }
}

pub fn evaluate<N: Number>(weights: &Weights<N>, board: &Board) -> N {
    let mut score: N::Pair = (0..6).map(|piece| weights.material[piece] * board.lead(piece)).sum();
    for (piece, rank) in [(0, 0), (0, 1), (1, 0), (1, 1)] {
        score += weights.ranks[piece][rank] * board.rank_lead(piece, rank);
    }
    let attack = |side: usize| {
        let danger: N = (0..6).map(|at| weights.danger[at] * board.advanced[at][side]).sum();
        let danger = danger.at_least(0).at_most(200);
        N::Pair::new(danger * danger / 256, (danger - 60).sigmoid(40, weights.cost))
    };
    score += attack(0) - attack(1);
    let pawns = score.eg().select(board.men[0][0], board.men[0][1]);
    N::Pair::new(score.mg(), score.eg() * (weights.scale + pawns * 4) / 128)
        .taper(board.phase(), 24)
}

/// Its play has the evaluation's terms, and one of them again if `BUG` is set.
pub struct Toy<const BUG: bool>;

impl<const BUG: bool> Engine for Toy<BUG> {
    const NAME: &str = "toy";
    const VIEW: View = View::Mover;
    type Weights = Weights;
    type Board = Board;
    type Error = warpline_chess::Flaw;

    fn board(fen: &str) -> Result<Board, Self::Error> {
        Ok(Board::of(&format!("{fen} [0.5]").parse()?))
    }

    fn evaluate<N: Number>(weights: &Weights<N>, board: &Board) -> N {
        evaluate(weights, board)
    }

    fn play(board: &Board) -> i32 {
        let again = (WEIGHTS.ranks[1][1] * board.rank_lead(1, 1)).taper(board.phase(), 24);
        evaluate(&WEIGHTS, board) + if BUG { again } else { 0 }
    }
}

pub const HEAD: &str = "\
warpline-terms 1
name toy
view mover
pairs material[6] [(80, 110), (320, 300), (335, 320), (460, 540), (980, 1000), (0, 0)]
pairs ranks[2][2] 0 0  17 41  -9 3  12 -5
group king
numbers danger[6] 3 21 17 30 55 -4
numbers cost 150
group
numbers scale 100
formula a = clamp(ours, 0, 200); b = clamp(theirs, 0, 200); mg = score.mg + a * a / 256 - b * b / 256; \
eg = score.eg + cost * sigmoid(a - 60, 40) - cost * sigmoid(b - 60, 40); \
eg = eg * (scale + 4 * select(eg, our_pawns, their_pawns)) / 128; (mg * phase + eg * (24 - phase)) / 24
";

pub fn record(position: &Position, play: fn(&Board) -> i32) -> String {
    let board = Board::of(position);
    let list = |term: &dyn Fn(usize) -> String, count| String::from_iter((0..count).map(term));
    let material = list(&|at| format!(" material[{at}]:{}", board.lead(at)), 6);
    let ranks = list(&|at| format!(" ranks[{at}]:{}", board.rank_lead(at / 2, at % 2)), 4);
    let [ours, theirs] =
        [0, 1].map(|side| list(&|at| format!(" {}:{}", 10 + at, board.advanced[at][side]), 6));
    let ([our_pawns, their_pawns], phase, own) = (board.men[0], board.phase(), play(&board));
    format!(
        "position {} [{:.1}]\nsum score{material}\nsum ours{ours}\nsum score{ranks}\n\
         sum theirs{theirs}\nconst our_pawns {our_pawns}\nconst their_pawns {their_pawns}\n\
         const phase {phase}\neval {own}\nend\n",
        position.fen(),
        position.result()
    )
}

pub fn terms(positions: &[Position], play: fn(&Board) -> i32) -> String {
    positions.iter().fold(HEAD.into(), |text: String, position| text + &record(position, play))
}

/// Written straight against the fit, with none of the engines' machinery.
pub struct Reference(Parameters, [Pairs; 2], Scalars);

impl Reference {
    pub fn new(values: &[f64]) -> Self {
        let mut parameters = Parameters::new();
        let mut pairs = |name, len| parameters.pairs("all", name, &[len], |_| [0.0; 2]).unwrap();
        let pairs = [pairs("material", 6), pairs("ranks", 4)];
        let numbers = parameters.scalars("all", "numbers", &[8], |_| 0.0).unwrap();
        parameters.set_values(values).unwrap();
        Self(parameters, pairs, numbers)
    }
}

impl Model for Reference {
    type Sample = Position;

    fn parameters(&self) -> &Parameters {
        &self.0
    }

    fn predict<M: Mode>(&self, w: warpline_fit::Weights<'_, M>, position: &Position) -> Real<M> {
        let (board, Self(_, [material, ranks], numbers)) = (Board::of(position), self);
        let lead = |at| w.pair(*material, at) * f64::from(board.lead(at));
        let rank = |at| w.pair(*ranks, at) * f64::from(board.rank_lead(at / 2, at % 2));
        let score: warpline_fit::Pair<M> = (0..6).map(lead).chain((0..4).map(rank)).sum();
        let [ours, theirs] = [0, 1].map(|side| {
            let term = |at| w.scalar(*numbers, at) * f64::from(board.advanced[at][side]);
            (0..6).map(term).sum::<Real<M>>().clamp(0.0, 200.0)
        });
        let cost = |danger: Real<M>| ((danger - 60.0) / 40.0).sigmoid() * w.scalar(*numbers, 6);
        let mg = score.mg() + (ours * ours - theirs * theirs) / 256.0;
        let eg = score.eg() + cost(ours) - cost(theirs);
        let pawns = eg.select(f64::from(board.men[0][0]), f64::from(board.men[0][1]));
        let eg = eg * (w.scalar(*numbers, 7) + pawns * 4.0) / 128.0;
        let mover = warpline_fit::Pair::new(mg, eg).blend(f64::from(board.phase()) / 24.0);
        mover * if board.is_white_to_move { 1.0 } else { -1.0 }
    }
}
