//! Lets background work give its lease back before the server ends, so that no other node has to wait it out.

use std::time::Duration;

use tokio::sync::watch;

/// The server's side.
#[derive(Clone, Default)]
pub struct Stopping(watch::Sender<bool>);

/// One piece of work's side. The server waits until it is dropped.
pub struct Stop(watch::Receiver<bool>);

impl Stopping {
    pub fn subscribe(&self) -> Stop {
        Stop(self.0.subscribe())
    }

    /// Asks all work to end, and waits until it has.
    pub async fn ask(&self) {
        self.0.send_replace(true);
        self.0.closed().await;
    }
}

impl Stop {
    /// Ends once the server stops.
    pub async fn asked(&mut self) {
        let _ = self.0.wait_for(|is_asked| *is_asked).await;
    }

    /// Waits for `time`, or until the server stops.
    pub async fn pause(&mut self, time: Duration) {
        let _ = tokio::time::timeout(time, self.asked()).await;
    }

    pub fn is_asked(&self) -> bool {
        *self.0.borrow()
    }
}
