// Needs: form-data@4.0.7 (web)
const FormData = require('form-data');

exports.main = () => {
  const form = new FormData();
  form.append('item', 'tea');
  return { boundary: form.getBoundary() };
};
