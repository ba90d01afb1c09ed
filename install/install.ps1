<#
.SYNOPSIS
Installs or upgrades memsync in an environment of its own, then runs `memsync migrate` and `memsync install`.

.DESCRIPTION
It takes the options of those two commands, as install.sh does. -Remote and --remote are the same.

.EXAMPLE
powershell -ExecutionPolicy Bypass -File install\install.ps1 --remote git@example.com:me/memory.git
#>

# No param block, so that options reach memsync as they were typed. Windows PowerShell 5.1 must run this too.
$ErrorActionPreference = 'Stop'

function Fail([string] $Message) {
    [Console]::Error.WriteLine("install.ps1: $Message")
    exit 1
}

function Test-Runs([string] $Program, [string[]] $Arguments) {
    # In 5.1 a line on a redirected stderr is an error, and the Store's stand-in for python writes one.
    $ErrorActionPreference = 'Continue'
    if (-not (Get-Command $Program -CommandType Application -ErrorAction SilentlyContinue)) { return $false }
    try { & $Program @Arguments *> $null } catch { return $false }
    return $LASTEXITCODE -eq 0
}

$store = @()
$migrate = @()
$install = @()
for ($i = 0; $i -lt $args.Count; $i++) {
    $option = [string] $args[$i]
    if ($option -in '-h', '--help') {
        Write-Output 'usage: install\install.ps1 [--remote URL] [--store NAME] [--encrypt | --key FILE] [--no-schedule] [any other option of migrate or install]'
        exit 0
    }
    if ($option -cmatch '^-[A-Za-z]{2,}$') {
        $option = '-' + ($option -creplace '(?<=[a-z])([A-Z])', '-$1').ToLowerInvariant()
    }
    $words = @($option)
    if ($option -in '--remote', '--key', '--only', '--origin', '--store', '--every') {
        if (++$i -eq $args.Count) { Fail "$option needs a value." }
        $words += [string] $args[$i]
    }
    if ($option -match '^--(every(=.*)?|no-schedule|no-hooks|garden|no-garden)$') { $install += $words }
    elseif ($option -match '^--store(=.*)?$') { $store = $words }
    else { $migrate += $words }
}

$onWindows = [Environment]::OSVersion.Platform -eq 'Win32NT'
$checkout = Split-Path -Parent $PSScriptRoot
# Not below AppData, where the Microsoft Store's Python has its writes sent to a private folder.
$data = [IO.Path]::Combine($HOME, '.local', 'share', 'memsync')
$venv = Join-Path $data 'venv'
$scriptsName = if ($onWindows) { 'Scripts' } else { 'bin' }
$scripts = Join-Path $venv $scriptsName
$suffix = if ($onWindows) { '.exe' } else { '' }
$venvPython = Join-Path $scripts "python$suffix"
$memsync = Join-Path $scripts "memsync$suffix"
# Claude Code's own installer uses this folder, so it is usually on the PATH already.
$bin = [IO.Path]::Combine($HOME, '.local', 'bin')
$command = Join-Path $bin "memsync$suffix"
$scratch = Join-Path $data "scratch-$([Guid]::NewGuid())"

function Test-Recent([string] $Python) {
    return $Python -and (Test-Runs $Python '-c', 'import sys; sys.exit(sys.version_info < (3, 11))')
}

# If there is no uv, any Python can fetch one, for this run only.
function Find-Uv {
    foreach ($uv in 'uv', (Join-Path $bin "uv$suffix")) {
        if (Test-Runs $uv '--version') { return $uv }
    }
    $tools = [IO.Path]::Combine($scratch, 'uv', $scriptsName)
    foreach ($python in $pythons) {
        if (-not (Test-Runs $python '-m', 'venv', '--clear', (Split-Path -Parent $tools))) { continue }
        Write-Host "Downloading uv with the pip of $python, for this run only."
        & (Join-Path $tools "python$suffix") -m pip install --quiet --disable-pip-version-check --only-binary :all: uv | Out-Host
        if (-not $LASTEXITCODE) { return Join-Path $tools "uv$suffix" }
    }
    Fail 'there is no uv, and none could be fetched. Install uv, or Python 3.11 or later.'
}

function New-Venv {
    foreach ($python in $pythons) {
        if ((Test-Recent $python) -and (Test-Runs $python '-m', 'venv', '--clear', $venv)) { return }
    }
    Write-Output 'There is no Python 3.11 or later with venv on the PATH. uv will find one, or else download one.'
    $uv = Find-Uv
    foreach ($request in @($env:UV_PYTHON, '>=3.11') | Where-Object { $_ }) {
        if (Test-Path -LiteralPath $venv) { Remove-Item -LiteralPath $venv -Recurse -Force }
        & $uv venv --quiet --no-project --python $request $venv
        if (Test-Recent $venvPython) {
            if (-not (Test-Runs $venvPython '-m', 'ensurepip')) { & $uv pip install --quiet --python $venvPython pip }
            return
        }
    }
    Fail 'uv could not get Python 3.11 or later. Install one, or name it in PYTHON.'
}

$old = if (Test-Runs $command '--version') { & $command --version }
$record = Join-Path $data 'python'
$remembered = if (Test-Path -LiteralPath $record) { [IO.File]::ReadAllText($record) } else { '' }
$named = if ($env:PYTHON) { $env:PYTHON } else { $remembered }
$pythons = @($named, 'py', 'python3', 'python') | Where-Object { $_ }
$source = Join-Path $scratch 'source'
$null = [IO.Directory]::CreateDirectory($source)
try {
    # An upgrade of the system's Python can leave the old environment unable to run.
    $works = (Test-Recent $venvPython) -and (Test-Runs $venvPython '-m', 'pip', '--version')
    if (-not $works -or ($named -ne $remembered -and (Test-Recent $named))) {
        New-Venv
        [IO.File]::WriteAllText($record, $named)
    }

    # Built from a copy, so that nothing is written to the checkout and nothing stale is picked up from it.
    foreach ($name in 'pyproject.toml', 'README.md', 'memsync') {
        Copy-Item -LiteralPath (Join-Path $checkout $name) -Destination $source -Recurse
    }
    Write-Output "Installing memsync in $venv. pip will download the libraries that it needs."
    $pip = '-m', 'pip', 'install', '--quiet', '--disable-pip-version-check', '--upgrade'
    if (-not (Test-Runs $venvPython ($pip + '--only-binary', 'pyrage', "${source}[encrypt]"))) {
        & $venvPython @pip $source
        if ($LASTEXITCODE) { Fail 'pip could not install memsync; its reason is above. Your memory was not touched.' }
        Write-Output 'It cannot use an encrypted remote here: pip found no build of pyrage for this platform.'
    }
}
finally {
    Remove-Item -LiteralPath $scratch -Recurse -Force
}

$null = [IO.Directory]::CreateDirectory($bin)
if (Test-Path -LiteralPath $command) { Remove-Item -LiteralPath $command -Force }
Copy-Item -LiteralPath $memsync -Destination $command
if ($bin -notin $env:PATH.Split([IO.Path]::PathSeparator)) {
    Write-Output "Add $bin to your PATH to run memsync by name."
}

$new = & $memsync --version
if ($LASTEXITCODE) { Fail 'the memsync that was installed does not start.' }
Write-Output "Installed $new$(if ($old) { ", in place of $old" })."

# With nothing to tell `migrate`, this is an upgrade, which must not add a store nor let more projects in.
$code = 0
if ($migrate -or $env:MEMSYNC_REMOTE -or -not ((Test-Runs $memsync ($store + 'status')) -or $LASTEXITCODE -eq 3)) {
    $env:MEMSYNC_INSTALLER = '1'
    try { & $memsync @store migrate @migrate } finally { Remove-Item Env:MEMSYNC_INSTALLER }
    $code = $LASTEXITCODE
}
# 3 is "done in part", such as a held note or no network: all the more reason to go on trying unattended.
if ($code -notin 0, 3) {
    Write-Output 'The hooks and the schedule were not set up. To finish, run this script again.'
    exit $code
}
if ('--dry-run' -notin $migrate) {
    Write-Output '', 'Running memsync install'
    & $memsync @store install --as-before @install
    if ($LASTEXITCODE) { exit $LASTEXITCODE }
}
exit $code
