package whisk

// Extent measures what JSON parsers set limits on: the deepest nesting, and the characters of the longest number.
func Extent(text []byte) (deepest, longestNumber int) {
	depth, number, quoted := 0, 0, false
	for i := 0; i < len(text); i++ {
		c := text[i]
		if !quoted && (c >= '0' && c <= '9' || c == '-' || number > 0 && (c == '.' || c == '+' || c == 'e' || c == 'E')) {
			number++
			longestNumber = max(longestNumber, number)
			continue
		}
		switch number = 0; {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case quoted:
		case c == '[' || c == '{':
			depth++
			deepest = max(deepest, depth)
		case c == ']' || c == '}':
			depth--
		}
	}
	return deepest, longestNumber
}
