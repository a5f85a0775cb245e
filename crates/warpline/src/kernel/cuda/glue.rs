//! The struct `Kernel` of C++, through which the entries call a body with its own parameters.

use super::Source;
use crate::kernel::definition::{Definition, Kind};

/// The shared memory for all histograms of a block.
const SHARED_BYTES: usize = 32 << 10;

/// `body` is the name of the kernel's function in `source`.
pub(super) fn write(definition: &Definition, body: &str, source: &mut Source) -> String {
    let [mut frame, mut own, mut totals, mut begin, mut load, mut pass, mut store, mut end] =
        std::array::from_fn(|_| String::new());
    let mut prefetch = String::new();
    let (axes, parameters) = (definition.axes, definition.parameters);
    let histograms =
        parameters.iter().filter(|it| matches!(it.kind, Kind::Histogram { .. })).count();
    for (number, parameter) in parameters.iter().enumerate() {
        let (element, p) = ((parameter.declare)(source), format!("p{number}"));
        let (framed, holder) = match parameter.kind {
            Kind::Value => (element, "frame"),
            Kind::Slice => (format!("Slice<const {element}>"), "frame"),
            Kind::View { axes: own, is_streamed } => {
                if is_streamed && own == axes && axes > 1 {
                    prefetch += &format!(" prefetch_rows<COUNT>(frame.{p}, index);");
                }
                (format!("View<{element}, {own}>"), "frame")
            }
            Kind::Output { is_read } => {
                own += &format!(" {element} {p};");
                let in_memory = format!("*element<CHECKS>(frame.{p}, index)");
                let start = if is_read { in_memory.clone() } else { format!("{element}{{}}") };
                load += &format!(" own.{p} = {start};");
                store += &format!(" {in_memory} = own.{p};");
                (format!("Placement<{element}, {axes}>"), "own")
            }
            Kind::Total { class, .. } => {
                totals += &format!(" {class}<{element}> {p};");
                end += &format!(" totals.{p}.end(frame.{p}, block);");
                (format!("Total<{element}>"), "totals")
            }
            Kind::Histogram { .. } => {
                let bins = SHARED_BYTES / histograms / parameter.size;
                totals += &format!(" Histogram<{element}> {p};");
                begin += &format!(" totals.{p}.begin<IS_LARGE ? {bins} : 0, {number}>(frame.{p});");
                end += &format!(" totals.{p}.end(frame.{p});");
                (format!("Slice<{element}>"), "totals")
            }
        };
        frame += &format!("        alignas(8) {framed} {p};\n");
        pass += &format!(", {holder}.{p}");
    }
    let (bytes, index) =
        (8 * definition.frame_words, if axes == 1 { "index.at[0]" } else { "index" });
    format!(
        "struct Kernel {{
    static const int AXES = {axes};
    typedef Array<usize, AXES> Index;
    struct Frame {{
        u32* fault;
        usize start[AXES], len[AXES];
{frame}    }};
    static_assert(sizeof(Frame) == {bytes}, \"the host lays out a frame otherwise\");
    struct Own {{{own} }};
    struct Totals {{{totals} }};

    template <bool IS_LARGE>
    static INLINE void begin(const Frame& frame, Totals& totals) {{{begin} }}
    template <int COUNT>
    static INLINE void prefetch(const Frame& frame, const Index& index) {{{prefetch} }}
    template <bool CHECKS>
    static INLINE void load(const Frame& frame, const Index& index, Own& own) {{{load} }}
    template <bool CHECKS>
    static INLINE void run(const Frame& frame, const Index& index, Own& own, Totals& totals, u32& fault) {{
        {body}<CHECKS>(fault, {index}{pass});
    }}
    template <bool CHECKS>
    static INLINE void store(const Frame& frame, const Index& index, const Own& own) {{{store} }}
    static INLINE void end(const Frame& frame, Totals& totals, u32 block) {{{end} }}
}};
"
    )
}
