# Sourced by the other scripts: `use_environment FOLDER EXTRAS [FIRST]` installs telefill into a
# virtual environment in the checkout, once, and puts it on the PATH.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
export ORT_DISABLE_TELEMETRY=1

use_environment() {
    local folder="$root/$1" extras="$2" torch="${3:-torch==2.13.0}"
    local stamp="$folder/installed-$extras"
    if ! cmp -s "$root/pyproject.toml" "$stamp"; then
        echo "Installing telefill[$extras] into $folder" >&2
        "${PYTHON:-python3}" -m venv "$folder"
        # Any other release of torch that is already there is kept.
        "$folder/bin/python" -c "import torch" 2>/dev/null || "$folder/bin/pip" install --quiet "$torch"
        "$folder/bin/pip" install --quiet --editable "$root[$extras]"
        cp "$root/pyproject.toml" "$stamp"
    fi
    PATH="$folder/bin:$PATH"
}
