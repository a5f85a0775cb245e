//! Values of any type, tasks that return them, and the errors that bodies may return.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use pollster::block_on;
use warpline::{Error, Submitter, Value};

use crate::arithmetic::{Status, increment};
use crate::target::{Target, gate};

test_on!([cpu, sim, cuda]: a_value_is_ordered_like_data);
test_on!([cpu]:
    each_result_has_its_own_error,
    a_value_is_checked_like_data,
    a_taken_value_fails_its_other_handles,
    a_value_is_dropped_after_its_last_task,
    a_value_may_own_handles,
    a_body_may_return_any_error,
    one_function_submits_and_records,
);

fn a_value_is_ordered_like_data(target: &Target) {
    let rt = target.runtime();
    let (x, table) = (rt.data(vec![0u32]), rt.value(BTreeMap::new()));
    let sizes = [(); 50].map(|()| {
        increment(&x);
        let task = rt.task((x.read(), table.update()));
        task.cpu(|(x, table)| _ = table.insert(x[0], x[0].to_string())).submit().unwrap();
        // A device sees nothing of the value, and is still ordered by it.
        rt.task(table.update()).cpu(|_| ()).gpu(|_, ()| Ok(())).submit().unwrap();
        rt.task(table.read()).returning(|table| Ok(table.len())).submit().unwrap()
    });
    assert_eq!(sizes.map(|size| size.take().unwrap()), std::array::from_fn(|index| index + 1));
    assert_eq!(table.get().unwrap()[&50], "50");
}

fn each_result_has_its_own_error(target: &Target) {
    let rt = target.runtime();
    let answer = |request: i32| {
        let task = rt.task(()).name(format!("request {request}"));
        task.returning(move |()| if request % 2 == 0 { Ok(request) } else { Err(Status(request)) })
    };
    let answers = [0, 1, 2, 3].map(|request| answer(request).submit().unwrap());
    let doubled = rt.task(answers[2].read()).returning(|two| Ok(2 * two)).submit().unwrap();
    for (request, answer) in (0..4).zip(answers).rev() {
        match block_on(answer.into_future()) {
            Ok(value) => assert_eq!((value, request % 2), (request, 0)),
            Err(Error::Task(error)) => {
                assert_eq!(error.task(), format!("request {request}"));
                assert_eq!(error.downcast_ref(), Some(&Status(request)));
            }
            Err(error) => panic!("{error}"),
        }
    }
    assert_eq!(doubled.take().unwrap(), 4);
    rt.wait().unwrap();
}

fn a_value_is_checked_like_data(target: &Target) {
    let (rt, foreign) = (target.runtime(), target.runtime().value(1));
    let text = rt.value(String::new());
    let twice = rt.task((text.read(), text.update())).cpu(|_| ()).submit();
    assert!(matches!(twice, Err(Error::Overlap { .. })));
    assert!(matches!(rt.task(foreign.read()).cpu(|_| ()).submit(), Err(Error::ForeignData { .. })));
    rt.task(text.update()).cpu(|_| Err(Status(1))).submit().unwrap();
    assert!(text.get().is_err());
    rt.task(text.write()).cpu(|text| *text = "mended".into()).submit().unwrap();
    assert_eq!(text.take().unwrap(), "mended");
}

fn a_taken_value_fails_its_other_handles(target: &Target) {
    let rt = target.runtime();
    let value = rt.value(Box::new(7));
    assert_eq!(*value.clone().take().unwrap(), 7);
    assert!(rt.host(value.read(), |_| ()).unwrap_err().to_string().contains("has been taken"));
    rt.task(value.write()).cpu(|value| **value = 8).submit().unwrap();
    let written = rt.host(value.write(), |_| ());
    assert!(written.unwrap_err().to_string().contains("has been taken"));
    assert!(value.take().unwrap_err().to_string().contains("has been taken"));
}

fn a_value_is_dropped_after_its_last_task(target: &Target) {
    let (rt, token) = (target.runtime(), Arc::new(()));
    let (x, value) = (rt.data(vec![0]), rt.value(token.clone()));
    let closed = gate(&x);
    rt.task((x.read(), value.read())).cpu(|_| ()).submit().unwrap();
    drop((value, rt.value(token.clone())));
    assert_eq!(Arc::strong_count(&token), 2);
    drop(closed);
    rt.wait().unwrap();
    assert_eq!(Arc::strong_count(&token), 1);
}

fn a_value_may_own_handles(target: &Target) {
    struct Bomb;
    impl Drop for Bomb {
        fn drop(&mut self) {
            std::panic::resume_unwind(Box::new("on purpose"));
        }
    }
    let rt = target.runtime();
    let x = rt.data(vec![0; 2]);
    let closed = gate(&x);
    let value = rt.value((x.part(1..).unwrap(), rt.value(Bomb)));
    rt.task((x.read(), value.read())).cpu(|_| ()).submit().unwrap();
    drop((value, x, closed));
    rt.wait().unwrap();
}

fn a_body_may_return_any_error(target: &Target) {
    let rt = target.runtime();
    let message = || rt.wait().unwrap_err().to_string().replace("task `unnamed` failed: ", "");
    rt.task(()).cpu(|()| -> io::Result<()> { Err(io::Error::other("disk")) }).submit().unwrap();
    let Err(Error::Task(error)) = rt.wait() else { panic!("the task has failed") };
    assert_eq!(error.downcast_ref::<io::Error>().unwrap().to_string(), "disk");
    let x = rt.data(vec![0]);
    rt.task(()).cpu(move |()| x.part(..2).map(drop)).submit().unwrap();
    assert_eq!(message(), "the range 0..2 is not within 0..1");
    rt.task(()).cpu(|()| Err("text")).gpu(|_, ()| Err(Status(1))).submit().unwrap();
    assert_eq!(message(), "text");
    // Here nothing names the type.
    let task = rt.task(()).cpu(|()| {
        "x".parse::<u8>()?;
        io::read_to_string(io::empty())?;
        Ok(())
    });
    task.submit().unwrap();
    assert_eq!(message(), "invalid digit found in string");
}

fn one_function_submits_and_records(target: &Target) {
    fn append(to: &impl Submitter, log: &Value<String>, letter: char) -> warpline::Result<()> {
        to.task(log.update()).cpu(move |log| log.push(letter)).submit()
    }
    let rt = target.runtime();
    let log = rt.value(String::new());
    let graph = rt.record(|recorder| append(recorder, &log, 'b')).unwrap();
    append(&rt, &log, 'a').unwrap();
    (0..2).for_each(|_| graph.replay());
    assert_eq!(log.get().unwrap(), "abb");
}
