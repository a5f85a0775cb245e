//! What is refused at once, and leaves everything as it was.

use warpline::access::Access;
use warpline::{Data, Devices, Error, Lease, Place, Region, Runtime, Scope};

use crate::arithmetic::{Vector, increment};
use crate::target::Target;

test_on!([cpu, sim, cuda]:
    overlapping_accesses_are_refused_unless_all_are_reads,
    data_that_is_not_the_tasks_to_write_is_refused,
    a_task_needs_a_body_for_its_place,
);

fn submit(rt: &Runtime, accesses: impl Access) -> Result<(), Error> {
    rt.task(accesses).name("odd").cpu(|_| ()).gpu(|_, _| Ok(())).submit()
}

/// Whether a task is accepted that uses `a` and `b` in these modes, of which the first two read.
fn accepts(a: &Vector<'_>, b: &Vector<'_>, modes: [usize; 2]) -> bool {
    let [a_access, b_access] = [(a, modes[0]), (b, modes[1])].map(|(x, mode)| match mode {
        0 => (Some(x.read()), None),
        1 => (Some(x.read_once()), None),
        2 => (None, Some(x.write())),
        _ => (None, Some(x.update())),
    });
    let submitted = submit(a.runtime(), (a_access, b_access));
    assert!(matches!(&submitted, Ok(()) | Err(Error::Overlap { .. })), "{submitted:?}");
    submitted.is_ok()
}

fn overlapping_accesses_are_refused_unless_all_are_reads(target: &Target) {
    let rt = target.runtime();
    let (x, y) = (rt.data(vec![1; 8]), rt.data(vec![1; 8]));
    let [left, middle, right] = [0..4, 3..5, 4..8].map(|range| x.part(range).unwrap());
    for modes in (0..16).map(|pair| [pair / 4, pair % 4]) {
        for (a, b) in [(&y, &y), (&y, &y.clone()), (&x, &left), (&middle, &x), (&middle, &right)] {
            assert_eq!(accepts(a, b, modes), modes[0] < 2 && modes[1] < 2, "{modes:?}");
        }
    }
    assert!(submit(&rt, (y.read(), y.read(), y.update())).is_err());
    assert!(accepts(&left, &right, [3, 3]));
    increment(&x);
    assert_eq!((x.to_vec().unwrap(), y.to_vec().unwrap()), (vec![2; 8], vec![1; 8]));
    assert_eq!(rt.stats().tasks, 4 * 5 + 2);
}

fn data_that_is_not_the_tasks_to_write_is_refused(target: &Target) {
    let (rt, constants) = (target.runtime(), [1, 2]);
    let foreign = target.runtime().data(vec![0]);
    assert!(matches!(submit(&rt, foreign.read()), Err(Error::ForeignData { .. })));
    rt.scope(|scope| {
        let part = scope.borrow(&constants).part(1..)?;
        assert!(matches!(submit(&rt, part.update()), Err(Error::ReadOnly { .. })));
        assert!(matches!(rt.host(part.write(), |_| ()), Err(Error::ReadOnly { .. })));
        submit(&rt, part.read())
    })
    .unwrap();
}

fn a_task_needs_a_body_for_its_place(target: &Target) {
    let rt = target.runtime();
    let no_body = rt.task(()).name("odd").place(Place::Cpu).gpu(|_, ()| Ok(())).submit();
    assert_eq!(no_body.unwrap_err().to_string(), "task `odd` has no body that can run on the CPU");
    assert!(matches!(rt.task(()).submit(), Err(Error::NoBody { .. })));
    let nowhere = rt.task(()).place(Place::Device(1)).cpu(|()| ()).submit();
    assert!(matches!(nowhere, Err(Error::NoSuchPlace { .. })));
    assert_eq!(rt.stats().tasks, 0);
}

#[test]
fn impossible_shapes_are_refused() {
    let rt = Target::cpu().runtime();
    let (x, memory) = (rt.data(vec![0u8; 4]), [0u8; 10]);
    assert!(matches!(x.part(2..5), Err(Error::OutOfBounds { .. })));
    assert!(matches!(x.part(..=usize::MAX), Err(Error::OutOfBounds { .. })));
    assert!(matches!(x.chunks(0), Err(Error::Setting { .. })));
    assert!(matches!(rt.region(vec![0u8; 5], 2, 3), Err(Error::Shape { .. })));
    assert!(matches!(rt.zeros::<u64>(usize::MAX / 4), Err(Error::TooLarge { .. })));
    assert!(matches!(rt.zeros_region::<u8>(1 << 32, 1 << 32), Err(Error::TooLarge { .. })));
    rt.scope(|scope| {
        for (rows, cols, pitch) in [(3, 3, 4), (3, 2, 2), (1, 3, usize::MAX)] {
            let region = scope.borrow_region(&memory, rows, cols, pitch);
            assert!(matches!(region, Err(Error::Shape { .. })), "{rows} x {cols}, {pitch}");
        }
        scope.borrow_region(&memory, 2, 3, 4)?.to_vec()?;
        scope.borrow_region(&memory, 10, 1, usize::MAX)?.to_vec()
    })
    .unwrap();
}

#[test]
fn impossible_settings_are_refused() {
    for text in ["", "gpu", "cuda:", "cuda:0,0", "sim:0", "sim:65", "cpu:1"] {
        assert!(matches!(text.parse::<Devices>(), Err(Error::Setting { .. })), "{text}");
    }
    for builder in [Runtime::builder().threads(0), Runtime::builder().window(0)] {
        assert!(matches!(builder.build(), Err(Error::Setting { .. })));
    }
    let missing = Runtime::builder().devices(Devices::Cuda(vec![1000])).build();
    assert!(matches!(missing, Err(Error::Device(_))));
}

#[test]
fn the_runtime_and_its_handles_are_send_and_sync() {
    fn shared<T: Send + Sync>() {}
    fn sent<T: Send>() {}
    shared::<(Runtime, Data<'_, f32>, Region<'_, f32>, Scope<'_, '_>, Error)>();
    sent::<Lease<'_, warpline::access::Write<'_, f32>>>();
}
