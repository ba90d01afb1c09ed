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

$migrate = @()
$install = @()
for ($i = 0; $i -lt $args.Count; $i++) {
    $option = [string] $args[$i]
    if ($option -in '-h', '--help') {
        Write-Output 'usage: install\install.ps1 [--remote URL] [--encrypt | --key FILE] [--no-schedule] [any other option of migrate or install]'
        exit 0
    }
    if ($option -cmatch '^-[A-Za-z]{2,}$') {
        $option = '-' + ($option -creplace '(?<=[a-z])([A-Z])', '-$1').ToLowerInvariant()
    }
    $words = @($option)
    if ($option -in '--remote', '--key', '--only', '--every') {
        if (++$i -eq $args.Count) { Fail "$option needs a value." }
        $words += [string] $args[$i]
    }
    if ($option -match '^--(every(=.*)?|no-schedule|no-hooks|garden|no-garden)$') { $install += $words }
    else { $migrate += $words }
}

$onWindows = [Environment]::OSVersion.Platform -eq 'Win32NT'
$checkout = Split-Path -Parent $PSScriptRoot
$data = if ($onWindows) { $env:LOCALAPPDATA } else { [IO.Path]::Combine($HOME, '.local', 'share') }
$venv = [IO.Path]::Combine($data, 'memsync', 'venv')
$scripts = Join-Path $venv $(if ($onWindows) { 'Scripts' } else { 'bin' })
$suffix = if ($onWindows) { '.exe' } else { '' }
$venvPython = Join-Path $scripts "python$suffix"
$memsync = Join-Path $scripts "memsync$suffix"

$python = @($env:PYTHON, 'py', 'python3', 'python') |
    Where-Object { $_ -and (Test-Runs $_ '-c', 'import sys; sys.exit(sys.version_info < (3, 11))') } |
    Select-Object -First 1
if (-not $python) { Fail 'there is no Python 3.11 or later on the PATH. Install one, or name it in PYTHON.' }

# An upgrade of the system's Python can leave the old environment unable to run.
if (-not (Test-Runs $venvPython '-m', 'pip', '--version')) {
    & $python -m venv --clear $venv
    if ($LASTEXITCODE) { Fail "$python cannot create an environment; its reason is above." }
}

# Built from a copy, so that nothing is written to the checkout and nothing stale is picked up from it.
$source = Join-Path ([IO.Path]::GetTempPath()) "memsync-$([Guid]::NewGuid())"
$null = [IO.Directory]::CreateDirectory($source)
try {
    foreach ($name in 'pyproject.toml', 'README.md', 'memsync') {
        Copy-Item -LiteralPath (Join-Path $checkout $name) -Destination $source -Recurse
    }
    Write-Output "Installing memsync in $venv"
    $pip = '-m', 'pip', 'install', '--quiet', '--disable-pip-version-check', '--upgrade'
    if (-not (Test-Runs $venvPython ($pip + '--only-binary', 'pyrage', "${source}[encrypt]"))) {
        & $venvPython @pip $source
        if ($LASTEXITCODE) { Fail 'pip could not install memsync; its reason is above. Your memory was not touched.' }
        Write-Output 'It cannot use an encrypted remote here: pip found no build of pyrage for this platform.'
    }
}
finally {
    Remove-Item -LiteralPath $source -Recurse -Force
}

# Claude Code's own installer uses this folder, so it is usually on the PATH already.
$bin = [IO.Path]::Combine($HOME, '.local', 'bin')
$null = [IO.Directory]::CreateDirectory($bin)
$command = Join-Path $bin "memsync$suffix"
if (Test-Path -LiteralPath $command) { Remove-Item -LiteralPath $command -Force }
Copy-Item -LiteralPath $memsync -Destination $command
if ($bin -notin $env:PATH.Split([IO.Path]::PathSeparator)) {
    Write-Output "Add $bin to your PATH to run memsync by name."
}

# 3 is "done in part", such as a held note or no network: all the more reason to go on trying unattended.
& $memsync migrate @migrate
$code = $LASTEXITCODE
if ($code -notin 0, 3) {
    Write-Output 'The hooks and the schedule were not set up. To finish, run this script again.'
    exit $code
}
if ('--dry-run' -notin $migrate) {
    Write-Output '', 'Running memsync install'
    & $memsync install @install
    if ($LASTEXITCODE) { exit $LASTEXITCODE }
}
exit $code
