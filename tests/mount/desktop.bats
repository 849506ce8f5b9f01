#!/usr/bin/env bats
# Real file managers and an editor under Xvfb, read by OCR, and the overview in Chromium. `./dev soak desktop` runs them,
# and leaves their screenshots in the build folder.
# shellcheck disable=SC2016
load ../harness/harness
load slurm

setup() {
  [[ ${SOAK:-} ]] || skip 'it needs a desktop and Chromium: ./dev soak desktop'
  export LC_ALL=C.UTF-8 NO_AT_BRIDGE=1 OMP_THREAD_LIMIT=1
}

teardown() {
  [[ ! -e ~/launched ]] || xargs kill <~/launched 2>/dev/null || :
  harness_teardown
}

launch() { # PROGRAM...
  (
    cd ~ || exit
    timeout -k 5 300 "$@" &>>~/desktop.log 3>&- &
    echo $! >>~/launched
  )
}

start_desktop() {
  launch Xvfb -displayfd 1 -nolisten tcp -screen 0 1000x600x24
  await grep -Eq '^[0-9]+$' ~/desktop.log
  DISPLAY=:$(grep -Em 1 '^[0-9]+$' ~/desktop.log)
  DBUS_SESSION_BUS_ADDRESS=unix:path=$HOME/bus
  export DISPLAY DBUS_SESSION_BUS_ADDRESS
  launch dbus-daemon --session --address="$DBUS_SESSION_BUS_ADDRESS"
  launch openbox
  await test -e ~/bus
}

keep_picture() { # NAME
  as_root install -Dm 644 ~/screen.png "$BUILD_DIR/screenshots/$1.png"
}

# The words on the screen, on one line. OCR needs larger letters than a screen has.
screen_text() {
  import -window root ~/screen.png && convert ~/screen.png -resize 300% -colorspace gray ~/large.png &&
    tesseract ~/large.png - --psm 11 2>/dev/null | tr -s '\n\f' ' '
}

on_screen() { # REGEX [UNWANTED]
  local text
  text=$(screen_text) && assert_matches "$text" "$1" && { [[ ! ${2-} ]] || refute grep -E "$2" <<<"$text"; }
}

fill_screen() { # CLASS
  await xdotool search --onlyvisible --class "$1" windowsize 998 578 windowmove 0 0 windowactivate
}

submit_a_morning() {
  submit prepare <<<'command: "true"'
  submit bert-large <<<'command: /usr/bin/python3 -c "raise RuntimeError(\"CUDA out of memory\")"'
  submit resnet <<<'command: /usr/bin/python3 -c "{}[\"label\"]"'
  submit bert-base <<END
command: |
  awk 'BEGIN { for (s = 1; s <= 600; s++) printf "[LLM] step=%d loss=%.4f accuracy=%.3f\n", s * 10, 0.3 + 2.4 * exp(-s / 110) + rand() / 9, 0.91 - 0.6 * exp(-s / 150) - rand() / 50 }'
  $(until_there go)
time: 2m
END
  submit evaluate <<<'{command: "true", after: bert-base, hold: true}'
  submit rates <<END
command: |
  awk -v r=\$LR 'BEGIN { for (s = 1; s <= 200; s++) printf "[LLM] step=%d loss=%s gradient=%g\n", s, (r > 0.05 && s > 90 ? "nan" : 0.2 + 2 * exp(-s * r) + rand() / 20), exp(-s * r * 3) }'
  [ \$LR != 0.003 ] || sleep 600
sweep: {LR: [0.003, 0.01, 0.03, 0.1]}
END
  within cat jobs/{prepare,bert-large,resnet}/wait >/dev/null
  await_status bert-base RUNNING
  await within grep -q '3 COMPLETED, 1 RUNNING' queue
}

browse_with() { # PROGRAM
  mount_cluster "$FAST_POLL"
  submit_a_morning
  start_desktop
  launch "$1" "$MNT/overview"
  fill_screen "$1"
  await on_screen 'FAILED.*PENDING.*RUNNING'
  await on_screen 'COMPLETED' CANCELLED
  keep_picture "$1-overview"
  remote scancel "$(job_id evaluate)"
  await on_screen CANCELLED PENDING

  xdotool key ctrl+l sleep 0.5 type "$MNT/jobs/bert-base"
  xdotool sleep 0.5 key Return
  await on_screen 'STATE-? ?RUNNING'
  keep_picture "$1-job"
  remote touch go
  await on_screen 'STATE-? ?COMPLETED' 'STATE-? ?RUNNING'
}

@test "Thunar shows each job's state in one folder and inside a job, live" {
  browse_with thunar
}

@test "PCManFM shows each job's state in one folder and inside a job, live" {
  browse_with pcmanfm
}

type_and_save() { # TEXT
  xdotool key ctrl+a type "$1"
  xdotool key ctrl+s
}

@test "Mousepad saves the fix of a rejected spec without a question, and saves ctl twice" {
  mount_cluster "$FAST_POLL"
  submit edited <<<'command: "true"'
  assert_ends jobs/edited COMPLETED
  start_desktop
  launch mousepad "$MNT/jobs/edited/spec.yaml"
  fill_screen mousepad
  await on_screen command
  sleep 1
  type_and_save '{comand: x}'
  await_status edited REJECTED
  await on_screen 'Failed to save'
  keep_picture mousepad-rejected
  assert_contains "$(within cat jobs/edited/STATE-REJECTED)" 'unknown key `comand`'
  xdotool key Escape
  await on_screen comand 'Failed to save'
  type_and_save '{command: echo fixed, hold: true}'
  await_status edited PENDING
  on_screen 'echo fixed' 'externally|modified'

  launch mousepad "$MNT/jobs/edited/ctl"
  await xdotool search --onlyvisible --name 'ctl - Mousepad' windowactivate --sync
  type_and_save protect
  await_output true fact jobs/edited .protected
  type_and_save release
  assert_equal "$(within cat jobs/edited/{wait,stdout} | xargs)" 'COMPLETED fixed'
}

webdriver() { # PATH JSON: prints the value of the answer
  curl -sS --fail-with-body -m 60 --noproxy '*' "http://127.0.0.1:$PORT/session$1" ${2:+-d "$2"} | jq -c .value
}

in_page() { # SCRIPT
  webdriver "/$SESSION/execute/sync" "$(jq -n --arg script "$1" '{script: $script, args: []}')" | jq -r .
}

act_on() { # SELECTOR click|value [JSON]
  local element
  element=$(webdriver "/$SESSION/element" "$(jq -n --arg css "$1" '{using: "css selector", value: $css}')" | jq -r '.[]')
  webdriver "/$SESSION/element/$element/$2" "${3:-"{}"}" >/dev/null
}

open_page() { # PATH
  webdriver "/$SESSION/url" "{\"url\": \"file://$MNT/$1\"}" >/dev/null
}

photograph() { # NAME
  webdriver "/$SESSION/screenshot" | jq -r . | base64 -d >~/screen.png
  keep_picture "$1"
}

shown() {
  in_page 'return [...document.querySelectorAll("tbody tr")].map(row => row.cells[0].textContent.trim()).join(", ")'
}

# bats test_tags=own_cluster
@test "in Chromium the overview filters, sorts and groups, at a few jobs and at 2,000, and a reload keeps the filter" {
  mount_cluster "$FAST_POLL"
  submit_a_morning
  launch chromedriver --port=0
  await grep -q 'successfully on port' ~/desktop.log
  PORT=$(sed -n 's/.*successfully on port \([0-9]*\).*/\1/p' ~/desktop.log)
  SESSION=$(webdriver '' '{"capabilities": {"alwaysMatch": {"goog:chromeOptions": {"args": ["--headless", "--no-sandbox",
    "--window-size=1300,620", "--host-resolver-rules=MAP * ~NOTFOUND"]}}}}' | jq -r .sessionId)
  open_page overview.html
  assert_equal "$(shown)" 'resnet, bert-large, rates, bert-base, evaluate, prepare'
  assert_matches "$(in_page 'return document.body.innerText')" "KeyError: 'label'.*the GPU ran out of memory.*of 2m.*loss.0\\.[34]"
  photograph overview-light
  act_on 'th' click
  assert_equal "$(shown)" 'bert-base, bert-large, evaluate, prepare, rates, resnet'
  act_on input value '{"text": "BERT"}'
  act_on button.error click
  assert_equal "$(shown)" bert-large
  webdriver "/$SESSION/refresh" '{}' >/dev/null
  assert_equal "$(shown) $(in_page 'return document.querySelector("input").value')" 'bert-large BERT'

  within cat jobs/rates/metrics.svg >/dev/null
  open_page jobs/rates/metrics.svg
  assert_equal "$(in_page 'return document.querySelectorAll("path title").length')" 8
  photograph metrics

  remote sh -c 'for n in $(seq 1000); do for step in ALIGN COUNT; do sbatch -Q -H -J "nf-${step}_(s$n)" --wrap true; done; done'
  await_output 2006 eval 'within grep -c "^<tr class" overview.html'
  webdriver "/$SESSION/goog/cdp/execute" '{"cmd": "Emulation.setEmulatedMedia",
    "params": {"features": [{"name": "prefers-color-scheme", "value": "dark"}]}}' >/dev/null
  open_page overview.html
  assert_matches "$(shown)" '^resnet, .*nf-COUNT_\* \(1000\), .*nf-ALIGN_\* \(1000\), evaluate, prepare$'
  assert_equal "$(in_page 'return getComputedStyle(document.body).backgroundColor')" 'rgb(22, 22, 22)'
  photograph overview-dark
  act_on tr.group click
  assert_equal "$(in_page 'return document.querySelectorAll("tbody tr").length')" 300
  act_on input value '{"text": "(s777)"}'
  assert_matches "$(shown)" '^nf-COUNT_\(s777\)-[0-9]+, nf-ALIGN_\(s777\)-[0-9]+$'
}
