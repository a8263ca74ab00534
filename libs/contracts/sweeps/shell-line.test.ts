import { spawnSync } from 'node:child_process';
import { mkdtempSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import fc from 'fast-check';
import { afterAll, describe, expect, it } from 'vitest';
import { RowFiller } from './fill.js';

const folder = mkdtempSync(join(tmpdir(), 'berth-shell-'));
// For a `*` that is expanded to find.
writeFileSync(join(folder, 'bystander'), '');
afterAll(() => rmSync(folder, { recursive: true }));

function run(shell, line, value) {
  const filler = new RowFiller({ v: value });
  const [program, ...words] = filler.command([shell, '-c', line]);
  const env = { PATH: process.env.PATH, ...filler.variables() };
  // With a socket for its input, bash would read ~/.bashrc.
  const { stdout, stderr } = spawnSync(program, words, {
    cwd: folder,
    env,
    encoding: 'utf8',
    stdio: ['ignore'],
  });
  expect(readdirSync(folder)).toEqual(['bystander']);
  return stdout + stderr;
}

const hostile = fc
  .array(
    fc.oneof(
      fc.constantFrom(
        ...[
          '$(touch ran)',
          '`touch ran`',
          '; touch ran;',
          'a[$(touch ran)]',
          "'; touch ran; '",
          '"; touch ran; "',
        ],
        ...[
          '\nEOF\ntouch ran\n',
          '\n',
          '\t',
          '  ',
          '*',
          '~',
          '\\',
          '$HOME',
          '{v}',
          '{a,b}',
          '#',
          '!!',
          '>ran',
          '-n',
          '%s',
        ],
      ),
      fc.string({ unit: 'grapheme', maxLength: 3 }).map((text) => text.replaceAll('\0', '')),
    ),
    { maxLength: 5 },
  )
  .map((pieces) => pieces.join(''));

/** Each is a piece of shell, and what it gives for a value. */
const same = (code, text = code) => [code, () => text];
const piece = fc.constantFrom(
  ['{v}', (v) => v],
  ['"{v}"', (v) => v],
  ["'{v}'", (v) => v],
  [`"it's \\"{v}\\" \\{v}"`, (v) => `it's "${v}" \\${v}`],
  [`'say "{v}" \\{v} $x'`, (v) => `say "${v}" \\${v} $x`],
  ['$unset{v}', (v) => v],
  ...[
    same('a#b'),
    same("\\'", "'"),
    same('\\"', '"'),
    same("'('", '('),
    same('{{v}}', '{v}'),
    same('\\{v}', '{v}'),
  ],
  ...[same('$((1 << 2))', '4'), same('"${unset:-"}"}"', '}'), same("${unset:-'\"'}", '"')],
);
const pieces = fc
  .array(piece, { minLength: 1, maxLength: 3 })
  .map((all) => [all.map(([code]) => code).join(''), (v) => all.map(([, give]) => give(v)).join('')]);

const printing = ([code, give]) => [`printf '<%s>' ${code}`, (v) => `<${give(v)}>`];

/** Each puts a command that prints in another place. */
const WRAPPERS = [
  ([code, give]) => printing([`"$( ${code})"`, give]),
  ([code, give]) => [`x=$( ${code}); printf %s "$x"`, give],
  ([code, give]) => [
    `x="$(case a in b) ;; a) ${code};; esac)"'{v}.'; printf %s "$x"`,
    (v) => `${give(v)}${v}.`,
  ],
  ([code, give]) => [`( ${code}) | cat`, give],
  ([code, give]) => [`true # it's {v}\n${code}`, give],
  ([code, give]) => [`f() { ${code}; }; if [ -n x{v} ]; then f; fi`, give],
  ([code, give]) => [`sh -c '${code.replaceAll("'", `'\\''`)}'`, give],
];
const command = fc
  .tuple(pieces, fc.array(fc.constantFrom(...WRAPPERS), { maxLength: 3 }))
  .map(([inner, wrappers]) => wrappers.reduce((wrapped, wrap) => wrap(wrapped), printing(inner)));

describe.each(['sh', 'bash'])('%s', (shell) => {
  it('gets a value whole, and never runs it, however the line is nested', () => {
    const holds = ([line, give], value) => void expect(run(shell, line, value), line).toBe(give(value));
    fc.assert(fc.property(command, hostile, holds), { seed: 1, numRuns: Number(process.env.RUNS ?? 150) });
  }, 600_000);

  it.each([
    ['cat <<EOF\n"{v}" \'{v}\' $(printf "<%s>" {v})\nEOF', (v) => `"${v}" '${v}' <${v}>\n`],
    ["cat <<'EOF'\n$HOME `x` \\{v} {{v}} \\\nEOF\nprintf %s {v}", (v) => `$HOME \`x\` \\${v} {v} \\\n${v}`],
    ['cat <<-A; cat <<"B"\n\t{v}\n\tA\n{v}\nB', (v) => `${v}\n${v}\n`],
    ['printf %s "`printf "<%s>" {v} \'{v}\'`"', (v) => `<${v}><${v}>`],
    ['export A={v}; B={v} sh -c "printf %s \\"\\$A\\$B\\" {v}"', (v) => v + v + v],
    [": <<'END'\nit's \"\nEND\nprintf '<%s>' {v}", (v) => `<${v}>`],
    ['case {v} in {v}) echo same;; esac', () => 'same\n'],
    ['awk \'BEGIN {print "a"}\' && printf %s {v} 2>&1', (v) => `a\n${v}`],
  ])('gets a value whole in %j', (line, give) => {
    const holds = (value) => void expect(run(shell, line, value)).toBe(give(value));
    fc.assert(fc.property(hostile, holds), { seed: 1, numRuns: 10 });
  });
});

it.each([
  ["printf %s $'\\'{v}\\t'", (v) => `'${v}\t`],
  ['cat <<< {v}; cat <(printf %s {v})', (v) => `${v}\n${v}`],
  ['a=({v} x); [[ {v} == "${a[0]}" && 1 ]] && echo ${#a[@]}', () => '2\n'],
])('bash gets a value whole in %j', (line, give) => {
  const holds = (value) => void expect(run('bash', line, value)).toBe(give(value));
  fc.assert(fc.property(hostile, holds), { seed: 1, numRuns: 10 });
});

const rewritten = (line) => new RowFiller({ v: '1' }).command(['bash', '-c', line])[2];

it.each([
  ...[
    'echo $(({v} + 1))',
    'echo "$(( $(echo {v}) ))"',
    '(( {v} > 1 ))',
    'for ((i=0; i<{v}; i++)); do :; done',
  ],
  ...[
    'echo $[{v}]',
    'let x={v}',
    'a[{v}]=1',
    'a=([{v}]=1)',
    'echo ${x:{v}}',
    'echo "${a[{v}]}"',
    'declare -i n={v}',
  ],
  ...[
    '[[ {v} -gt 1 ]]',
    'if [[ a && ( 1 -eq "{v}" ) ]]; then :; fi',
    'test -v {v}',
    'printf -v {v} x',
    'read {v}',
  ],
  ...[
    'export {v}',
    'eval echo {v}',
    'X=1 eval "$(echo {v})"',
    "trap 'rm {v}' EXIT",
    'echo >&{v}',
    'cat <<{v}\nx\n',
  ],
  ...[
    'sh -c "echo $HOME {v}"',
    `sh -c 'eval {v}'`,
    'echo {v} | sh',
    'for a in {v}; do echo $a; done | sudo bash',
  ],
  ...['bash <<EOF\necho {v}\nEOF', "cat <<'EOF' | sh\necho {v}\nEOF", 'sh <<< {v}', '. <(echo {v})'],
  ...['ssh host cat {v}', 'ssh host <<EOF\ncat {v}\nEOF', 'echo `echo \\"{v}\\"`', 'echo {1..{v}}'],
])('refuses %j', (line) => expect(() => rewritten(line)).toThrow('{v} cannot be used here: '));

it.each([
  ...['eval "$(conda shell.bash hook)"; run {v}', 'echo $((1 + 2)) {v}', '[ {v} -gt 1 ]', 'read x < {v}'],
  ...[
    'curl x | sh && run {v}',
    'echo {v} | grep sh',
    'bash run.sh {v}',
    'echo eval {v}',
    'echo $SHELL {v} > out[{v}]',
  ],
])('takes %j', (line) => expect(rewritten(line)).toContain('"${BERTH_PARAM_V?}"'));

it('refuses a line that it cannot follow', () => {
  expect(() => rewritten('echo "{v}')).toThrow('has a " that is not closed');
  expect(() => rewritten(`${'$( '.repeat(30_000)}{v}`)).toThrow('nests deeper than 32 levels');
});

it('comes to an end on any line', () => {
  const token = fc.constantFrom(
    ...'{v} $( $(( ${ ( ) } ` \' " \\ << <( EOF \n # | ; [[ sh -c case'.split(' '),
    ' ',
  );
  const ends = (tokens) => {
    try {
      rewritten(tokens.join(''));
    } catch (error) {
      expect(error.code).toBe('invalid');
    }
  };
  fc.assert(fc.property(fc.array(token, { maxLength: 14, size: 'max' }), ends), { seed: 1, numRuns: 3000 });
});
