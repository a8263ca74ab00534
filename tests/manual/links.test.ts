import { existsSync, readdirSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, it } from 'vitest';
import { REPOSITORY } from '#testing';
import { Page, relativeLinks } from './page.js';

function markdownIn(folder: string): string[] {
  return readdirSync(REPOSITORY + folder, { withFileTypes: true })
    .filter(({ name }) => !/^(\..*|dist|node_modules)$/.test(name))
    .flatMap((entry) =>
      entry.isDirectory() ? markdownIn(join(folder, entry.name)) : join(folder, entry.name),
    )
    .filter((path) => path.endsWith('.md'));
}

it('has no link to a file or heading that is not there', () => {
  const pages = markdownIn('').map((path) => new Page(path));
  const anchors = new Map(pages.map((page) => [page.path, page.anchors()]));
  const resolves = (from: string, link: string): boolean => {
    const [file, anchor] = link.split('#');
    const target = file ? join(dirname(from), file) : from;
    return anchor ? (anchors.get(target) ?? []).includes(anchor) : existsSync(REPOSITORY + target);
  };

  const broken = pages.flatMap(({ path, prose }) =>
    relativeLinks(prose)
      .filter((link) => !resolves(path, link))
      .map((link) => `${path}: ${link}`),
  );

  expect(anchors.get('README.md')).toContain('manual');
  expect(broken).toEqual([]);
});
