# Prints what a running kernel and its tools offer. `NAME {` starts a line of JSON.
set -e -o pipefail
json() { sed "s/^/$1 /"; }
status() {
	code=0
	"$@" >/dev/null 2>&1 || code=$?
	echo "exit $code: $*"
}
probe='wary-load flush-reload --bytes 128'
cd /tmp

settings=/sys/module/wary_pmu/parameters
stat -c '%n %a' $(find /sys/kernel/wary $settings -type f | sort) /dev/wary-record
grep -r . /sys/kernel/wary $settings | grep -v /stats/ | sort
for name in wary_level task/$$/wary_exec; do
	echo "/proc/PID/${name##*/} $(stat -c %a /proc/$$/$name) $(cat /proc/$$/$name)"
done
grep Wary: /proc/$$/status | awk '{ print $1, $2; for (i = 3; i <= NF; i++) print $1, $i }'
for request in trusted 'trusted inherit' isolated none; do
	sh -c "echo $request >/proc/\$\$/task/\$\$/wary_exec; read -r it </proc/\$\$/task/\$\$/wary_exec; echo wary_exec takes \$it"
done
for level in trusted isolated suspected; do
	sh -c "echo $level >/proc/\$\$/wary_level; echo wary_level takes \$(cat /proc/\$\$/wary_level)"
done
for event in /sys/kernel/tracing/events/wary*/wary_*; do
	name=${event#*/events/}
	sed -n "/common_/d; s|.*field:\([^;]*\);.*|$name has \1|p" "$event/format"
	grep '^print fmt' "$event/format" | grep -o '[a-z_0-9]*=%' | sed "s|^|$name prints |"
done

wary doctor --json | json doctor
wary status --json | json status
wary status 1 --json | json process
wary watch --json --count 1 >changes 2>said &
until test -s said; do sleep 0.01; done
wary run --level isolated -- true
wait $!
json watch <changes

wary trace -- wary run --level isolated -- wary run --level trusted -- sh -c "$probe; true" >/dev/null 2>&1
json trace <wary.trace
wary scan --json -- $probe 2>/dev/null | json scan
wary metrics >metrics
sed -n 's/^# TYPE/metric/p' metrics
awk -F '[{,}]' '!/^#/ { for (i = 2; i < NF; i++) print "label", $1, $i }' metrics | sed 's/smt=.*/smt/'
status wary trace -o - sh -c 'exit 3'
status wary scan sh -c 'exit 3'

while read -r line; do
	$line --help >/dev/null
done </released/commands.txt
wary-counts getppid 10 | json counts
wary-counts run -o timing -- true
json timing <timing

echo off >/sys/kernel/wary/monitor
# The shell outlives the probe, and so is its heir.
wary scan -o scan.trace -- sh -c "$probe; true" >/dev/null 2>&1
json scan_trace <scan.trace
work='wary-load flush-reload --bytes 8'
wary record -e instructions,r412e -o run.csv -- $work >/dev/null 2>&1
head -n 1 run.csv | cut -d, -f1-9
for name in run.json run.jsonl; do
	wary record -o $name -- $work >/dev/null 2>&1
	json "${name#*.}" <$name
done
wary record --json --pmi perf --period 2^16 -- $work 2>/dev/null | json perf
status wary record sh -c 'exit 3'
uapi
echo 1500 >$settings/group
echo user >$settings/access
stat -c '%n %a' /dev/cpu/0/pmu
wary record -o held.csv -- wary pmu --json 2>/dev/null | json pmu

cp /released/wary.calibration.toml /etc
wary apply >/dev/null
(cd /sys/kernel/wary && grep . phi? window* | sed 's/^/calibrated /')
cp /released/wary.toml /etc
wary apply >/dev/null
(cd /sys/kernel/wary && grep -s . $(sed -n '/^format/d; s/ =.*//p' /etc/wary.toml) | sed 's/^/applied /')
