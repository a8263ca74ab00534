import { expect, it } from 'vitest';
import { RowFiller } from './fill.js';

const HOSTILE = `'); import os; os.system('id`;
const fill = (command, value) =>
  new RowFiller({ x: value, n: '3' }).command(typeof command === 'string' ? ['sh', '-c', command] : command);

it.each([
  [['python3.12', '-u', '-c', "print('{x}')"]],
  [['conda', 'run', '/usr/bin/perl', '-ne', 'print "{x}"', 'file']],
  [['awk', '-F', ',', '$1 == "{x}"']],
  [`python -c "print('{x}')" | tee log`],
  [`bash -c 'node -e "f(\\"{x}\\")"'`],
  [`python - <<EOF\nprint({n}, '{x}')\nEOF`],
])('lets only a plain value into the code of %j', (command) => {
  expect(fill(command, 'runs/día 1e-3.txt')).not.toEqual([]);
  expect(() => fill(command, HOSTILE)).toThrow(/\{x\} stands in a program's code.*read BERTH_PARAM_X/);
});

it.each([
  [['python', '-c', 'import sys; print({n}, sys.argv)', '{x}']],
  [['python', 'train.py', '-c', '{x}']],
  [['python', '-m', 'train', '-c', '{x}']],
  [['awk', '-v', 'x={x}', '$1 == x']],
  [['awk', '-f', 'program.awk', '{x}']],
  ['echo {x} | python read.py'],
])('takes any value as data in %j', (command) => {
  expect(() => fill(command, HOSTILE)).not.toThrow();
});
