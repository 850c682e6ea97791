# shellcheck shell=bash
# What the stories on real kubelets share.

step() { printf '\n== %3d s  %s\n' "$SECONDS" "$*"; }

report() {
  kubectl get nodes,pods,jobs,mcd,machines --output=wide
  kubectl events | tail -n 30
  kubectl logs --selector=app.kubernetes.io/name=landfall --prefix --tail=30
}
trap '(($? == 0)) || report >&2' EXIT

# Each takes what a command should print, then the command.
expect() {
  local seen
  seen=$("${@:2}")
  [[ $seen == "$1" ]] || { echo "FAILED: ${*:2} gives '$seen', not '$1'" >&2 && exit 1; }
}
await() {
  local deadline=$((SECONDS + 180))
  until [[ $("${@:2}") == "$1" ]]; do
    ((SECONDS < deadline)) || expect "$@"
    sleep 0.3
  done
}

query() { kubectl get "$1" --output=json | jq --raw-output "$2"; }

# What the API server said to a service account: `allowed`, or each request that it denied.
verdicts() {
  jq --slurp --raw-output --arg user "system:serviceaccount:landfall:$1" 'map(select(.user.username == $user)
    | if .responseStatus.code == 403 then "denied \(.verb) \(.requestURI)" else "allowed" end) | unique[]' "$CLUSTER_DIR/audit.log"
}
