//! The files that a suite's commands find in their folder.

const LINES: usize = 60_000;
const WORDS_IN_A_LINE: usize = 8;
const VOCABULARY: usize = 50_000;

/// Each file's name and text, the same in every run.
pub fn files() -> [(&'static str, String); 2] {
    let mut random = fastrand::Rng::with_seed(1);
    let mut invent = || String::from_iter((0..random.usize(2..10)).map(|_| random.lowercase()));
    let vocabulary = Vec::from_iter((0..VOCABULARY).map(|_| invent()));
    // A few words are common and most are rare, as in a language.
    let words = lines(|| vocabulary[random.usize(..VOCABULARY) >> random.u32(..16)].clone());
    let numbers = lines(|| random.u32(..10_000_000).to_string());
    [("words", words), ("numbers", numbers)]
}

fn lines(mut word: impl FnMut() -> String) -> String {
    let line = |_| Vec::from_iter((0..WORDS_IN_A_LINE).map(|_| word())).join(" ") + "\n";
    (0..LINES).map(line).collect()
}
