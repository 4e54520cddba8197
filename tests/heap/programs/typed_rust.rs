// Keeps plain structs in each container of Rust's library, and waits until its standard input closes. With an
// argument it aborts instead, for a core file. tests/heap/types_test.cpp has the counts.
#![allow(dead_code)]
use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::io::Read;
use std::rc::{Rc, Weak};
use std::sync::{Arc, Mutex};

macro_rules! plain {
    ($($name:ident),*) => { $(#[derive(Default, Hash, PartialEq, Eq)] struct $name { id: u64, spare: [u32; 3] })* };
}
plain!(InVec, InDeque, InHashMap, InHashSet, InTree, InSlice, Boxed, InRc, InArc, InVariant, Dynamic, OfFrame);

trait Priced {
    fn price(&self) -> u64;
}
impl Priced for Dynamic {
    fn price(&self) -> u64 {
        self.id
    }
}

struct Label {
    text: String,
}
struct Parcel {
    label: Option<Box<Label>>,
}
enum Slot {
    Empty(u64),
    Full { item: Box<InVariant> },
}
// Two that own each other, and that only a Weak knows of.
struct Ring {
    other: Option<Rc<RefCell<Ring>>>,
}

#[derive(Default)]
struct Depot {
    parcels_by_id: HashMap<u32, Box<Parcel>>,
    vec: Vec<InVec>,
    deque: VecDeque<InDeque>,
    hash_map: HashMap<String, InHashMap>,
    hash_set: HashSet<InHashSet>,
    tree: BTreeMap<u64, InTree>,
    slice: Box<[InSlice]>,
    boxed: Box<Boxed>,
    rcs: Vec<Rc<InRc>>,
    arcs: Vec<Arc<Mutex<InArc>>>,
    slots: Vec<Slot>,
    priced: Vec<Box<dyn Priced>>,
    watched: Weak<RefCell<Ring>>,
}

#[no_mangle]
static mut G_DEPOT: Option<Depot> = None;

#[inline(never)]
fn fill() {
    let mut depot = Depot { vec: Vec::with_capacity(1000), ..Default::default() };
    for id in 0..700 {
        let label = Box::new(Label { text: "a secret".to_string() });
        depot.parcels_by_id.insert(id as u32, Box::new(Parcel { label: Some(label) }));
        depot.vec.push(Default::default());
        depot.deque.push_back(Default::default());
        depot.hash_map.insert(id.to_string(), Default::default());
        depot.hash_set.insert(InHashSet { id, spare: [0; 3] });
        depot.tree.insert(id, Default::default());
        depot.rcs.push(Default::default());
        depot.arcs.push(Default::default());
        depot.slots.push(if id % 2 == 0 { Slot::Empty(id) } else { Slot::Full { item: Default::default() } });
        depot.priced.push(Box::new(Dynamic::default()));
    }
    for id in 0..300 {
        depot.hash_map.remove(&id.to_string());
        depot.deque.pop_back();
        depot.deque.rotate_right(1);
    }
    depot.slice = (0..9).map(|_| Default::default()).collect();
    let ring = Rc::new(RefCell::new(Ring { other: None }));
    ring.borrow_mut().other = Some(Rc::new(RefCell::new(Ring { other: Some(ring.clone()) })));
    depot.watched = Rc::downgrade(&ring);
    unsafe { G_DEPOT = Some(depot) };
}

#[inline(never)]
fn scrub_stack() {
    let mut frames = [1u64; 1 << 11];
    for word in frames.iter_mut() {
        unsafe { std::ptr::write_volatile(word, 0) };
    }
}

fn main() {
    let in_frame: Vec<OfFrame> = (0..5).map(|_| Default::default()).collect();
    unsafe { std::ptr::read_volatile(&&in_frame) }; // gives it a place in memory
    fill();
    scrub_stack();
    if std::env::args().count() > 1 {
        std::process::abort();
    }
    println!();
    std::io::stdin().read_to_end(&mut Vec::new()).unwrap();
    drop(in_frame);
}
