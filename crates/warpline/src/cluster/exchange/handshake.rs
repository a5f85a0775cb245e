//! The phases of a transfer, from ready to done.

use std::sync::atomic::Ordering::Relaxed;

use super::note::Note;
use super::payload::Payload;
use super::{Exchange, Phase};
use crate::Cause;
use crate::cluster::shared::{ExchangeEvent, MAX_INLINE, TransferId};
use crate::graph::Acquired;

impl Exchange<'_> {
    pub(super) fn on_host(&mut self, id: TransferId, acquired: Acquired) {
        if self.plan(id).is_send {
            return self.stage(id, acquired);
        }
        self.enter_phase(id, Phase::Waiting(acquired));
        self.try_receive(id);
    }

    /// Continues a waiting receive if it has its offer and its credits, or if the program has been
    /// aborted.
    pub(super) fn try_receive(&mut self, id: TransferId) {
        let Some(&(plan, Phase::Waiting(_))) = self.transfers.get(&id) else { return };
        if self.cluster.failure.get().is_none() {
            // An offer from another point of the program is left to the divergence check.
            if self.offers.get(&id).is_none_or(|(point, _)| *point != plan.point) {
                return;
            }
            if plan.credits_needed > self.cluster.freed.load(Relaxed) {
                self.without_credits.insert((plan.credits_needed, id));
                return;
            }
        }
        match self.take_phase(id, |_| true) {
            Some(Phase::Waiting(task)) if plan.is_direct => {
                Payload::Acquired(task).end(self.cluster.failure.get());
            }
            Some(Phase::Waiting(task)) => self.stage(id, task),
            _ => unreachable!("the phase was checked above"),
        }
    }

    pub(super) fn resume_with_credits(&mut self) -> bool {
        let (freed, before) = (self.cluster.freed.load(Relaxed), self.without_credits.len());
        while let Some(&(_, id)) =
            self.without_credits.first().filter(|(credits_needed, _)| *credits_needed <= freed)
        {
            self.without_credits.pop_first();
            self.try_receive(id);
        }
        self.without_credits.len() < before
    }

    /// A task that must wait for a download comes back afterwards.
    fn stage(&mut self, id: TransferId, acquired: Acquired) {
        if let Some(staged) = acquired.stage(ExchangeEvent::on_host(id)) {
            self.proceed(id, staged);
        }
    }

    pub(super) fn on_device(&mut self, id: TransferId, acquired: Acquired) {
        match acquired.failure() {
            None => self.awaiting_device.push((id, acquired)),
            Some(failure) => {
                self.cluster.fail(failure.clone());
                self.transfers.remove(&id);
            }
        }
    }

    /// The transport knows nothing of streams, so it gets a device's data only once that has been
    /// computed.
    pub(super) fn poll_device_results(&mut self) -> bool {
        let before = self.awaiting_device.len();
        for (id, mut acquired) in std::mem::take(&mut self.awaiting_device) {
            match acquired.event().is_done() {
                Ok(false) => {
                    self.awaiting_device.push((id, acquired));
                    continue;
                }
                Ok(true) => {}
                Err(error) => _ = acquired.fail(Cause::Device(error)),
            }
            self.proceed(id, acquired);
        }
        self.awaiting_device.len() < before
    }

    /// Offers or accepts, now that the task is staged.
    fn proceed(&mut self, id @ (peer, number): TransferId, mut acquired: Acquired) {
        self.enter_device_of(&mut acquired);
        acquired.failure().into_iter().for_each(|failure| self.cluster.fail(failure.clone()));
        let mut payload = Payload::Acquired(acquired);
        if self.cluster.failure.get().is_some() {
            return self.give_up(id, payload);
        }
        let (plan, is_inline) = (self.plan(id), payload.buffer().bytes() <= MAX_INLINE);
        if plan.is_send {
            let inline = if is_inline { payload.pack() } else { Vec::new() };
            self.tell(peer, &Note::Offer { number, point: plan.point, inline });
            return self.enter_phase(id, Phase::Offered(payload));
        }
        let (_, inline) = self.offers.remove(&id).expect("a receive waits for its offer");
        if is_inline {
            payload.unpack(&inline);
            self.complete(id, payload);
        } else {
            self.begin_moving(id, payload);
        }
        self.tell(peer, &Note::Accept { number });
    }

    /// Moves the data of sends that are offered but not accepted from this device to the host. The
    /// receiver may be waiting for a task of this rank that needs their memory. Transfers that have
    /// begun finish without help.
    pub(super) fn spill_offers(&mut self, device: usize) {
        self.poll_device_results();
        for (_, phase) in self.transfers.values_mut() {
            if let Phase::Offered(payload) = phase
                && let Err(failure) = payload.spill_from(device)
            {
                self.cluster.fail(failure);
            }
        }
    }

    pub(super) fn accepted(&mut self, id: TransferId) {
        let offered = self.take_phase(id, |phase| matches!(phase, Phase::Offered(_)));
        let Some(Phase::Offered(mut payload)) = offered else { return };
        if payload.buffer().bytes() <= MAX_INLINE {
            return self.complete(id, payload);
        }
        if let Payload::Acquired(acquired) = &mut payload {
            self.enter_device_of(acquired);
        }
        self.begin_moving(id, payload);
    }

    fn begin_moving(&mut self, id: TransferId, payload: Payload) {
        let (buffer, ticket) = (payload.buffer(), self.moving.vacant_key() as u64);
        self.moving.insert((id, payload));
        self.enter_phase(id, Phase::Moving);
        // SAFETY: the payload is kept until the ticket comes back.
        unsafe {
            match self.plan(id).is_send {
                true => self.transport.send(id.0, buffer, ticket),
                false => self.transport.receive(id.0, buffer, ticket),
            }
        }
    }

    /// A transport that copies by CUDA needs a context on this thread.
    fn enter_device_of(&mut self, acquired: &mut Acquired) {
        let entered = self.current.as_ref().map(|(index, _)| *index);
        if let Some(index) = acquired.task().device.filter(|&index| Some(index) != entered) {
            match self.scheduler.devices()[index].device.enter() {
                Ok(current) => self.current = Some((index, current)),
                Err(error) => _ = acquired.fail(Cause::Device(error)),
            }
        }
    }

    pub(super) fn complete(&mut self, id: TransferId, payload: Payload) {
        let (plan, _) = self.transfers.remove(&id).expect("a transfer ends once");
        let (bytes, mut guard) = (payload.buffer().bytes() as u64, self.cluster.traffic.lock());
        let traffic = &mut *guard;
        let (messages, total) = match plan.is_send {
            true => (&mut traffic.messages_sent, &mut traffic.bytes_sent),
            false => (&mut traffic.messages_received, &mut traffic.bytes_received),
        };
        (*messages, *total) = (*messages + 1, *total + bytes);
        traffic.bytes_direct += if payload.device().is_some() { bytes } else { 0 };
        drop(guard);
        payload.end(None);
    }

    pub(super) fn give_up(&mut self, id: TransferId, payload: Payload) {
        self.transfers.remove(&id);
        payload.end(self.cluster.failure.get());
    }
}
