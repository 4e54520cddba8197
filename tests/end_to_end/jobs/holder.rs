// One thread holds a Mutex for long, while another waits for it and a third waits on a channel.
use std::sync::{mpsc, Arc, Barrier, Mutex};
use std::thread;
use std::time::Duration;

#[inline(never)]
fn rebuild_index(index: &Mutex<u64>, taken: &Barrier) {
    let mut guard = index.lock().unwrap();
    taken.wait();
    thread::sleep(Duration::from_millis(150));
    *guard += 1;
}

#[inline(never)]
fn look_up(index: &Mutex<u64>) -> u64 {
    *index.lock().unwrap()
}

fn main() {
    let shared = Arc::new((Mutex::new(0), Barrier::new(2)));
    let (sender, receiver) = mpsc::channel();
    let other = Arc::clone(&shared);
    thread::spawn(move || {
        for _ in 0..5 {
            rebuild_index(&other.0, &other.1);
            other.1.wait();
        }
    });
    thread::spawn(move || {
        let mut sum = 0;
        for _ in 0..5 {
            shared.1.wait();
            sum += look_up(&shared.0);
            shared.1.wait();
        }
        sender.send(sum).unwrap();
    });
    println!("{}", receiver.recv().unwrap());
}
