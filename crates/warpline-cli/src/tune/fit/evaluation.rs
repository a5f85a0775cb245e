//! What a tune needs to know of a model, beyond its predictions.

use warpline_chess::{Classic, Labelled, LinkedEngine, Psqt, Schema, TermsModel};
use warpline_fit::Model;

pub trait Evaluation: Model<Sample: Labelled> {
    /// If not, it is an author's own, and starts at the values in their source.
    const IS_BUILT_IN: bool;

    fn schema(&self) -> Schema;
}

macro_rules! evaluations {
    ($($model:ty: $is_built_in:literal),*) => {$(
        impl Evaluation for $model {
            const IS_BUILT_IN: bool = $is_built_in;

            fn schema(&self) -> Schema {
                <$model>::schema(self)
            }
        }
    )*};
}

evaluations!(Psqt: true, Classic: true, LinkedEngine: false, TermsModel: false);
