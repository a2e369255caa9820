// Lint rules for all the JavaScript in the repository.
'use strict';

const js = require('@eslint/js');
const globals = require('globals');

// The platform finds these at the top level of an action, so nothing in the file need use them.
const ENTRY_POINTS = '^(main|beforeSnapshot|afterRestore)$';

module.exports = [
  { ignores: ['bin/', '.tools/', '**/.venv/', '**/.*_cache/', 'e2e/testdata/**/*.min.js'] },
  js.configs.recommended,
  {
    languageOptions: { globals: globals.nodeBuiltin },
    linterOptions: { reportUnusedDisableDirectives: 'error' },
    rules: {
      eqeqeq: 'error',
      'no-var': 'error',
      'prefer-const': 'error',
      'no-unused-vars': ['error', { argsIgnorePattern: '^_', varsIgnorePattern: ENTRY_POINTS }],
    },
  },
  { files: ['**/*.js', '**/*.cjs'], languageOptions: { sourceType: 'commonjs', globals: globals.node } },
  {
    // Actions that are odd on purpose: sloppy, with unusual entry points, or ES modules under any name.
    files: ['e2e/testdata/**/*.js', 'e2e/testdata/**/*.[cm]js'],
    languageOptions: { parser: require('./runtimes/node/tests/loose-parser.js') },
    rules: { eqeqeq: 'off', 'no-var': 'off', 'prefer-const': 'off', 'no-undef': 'off', 'no-unused-vars': 'off', 'no-empty': 'off' },
  },
];
